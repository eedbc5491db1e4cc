"""This is a package so that its stack goes down after its last test, and idles no longer."""
