"""`cdk deploy` deploys the environment dev of weirline.toml, and `-c env=NAME` another."""

from pathlib import Path

from stacks.stack import WeirlineStack
from weirline.cdk.app import synthesize

synthesize(Path(__file__).resolve().parent, WeirlineStack)
