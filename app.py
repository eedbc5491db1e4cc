"""`cdk deploy` deploys the environment dev of weirline.toml, and `-c env=NAME` another."""

import sys
from pathlib import Path

import aws_cdk as cdk

from stacks.stack import WeirlineStack
from weirline import config
from weirline.errors import WeirlineError
from weirline.releases import bundle, mwaa_files

root = Path(__file__).resolve().parent
app = cdk.App()
env = app.node.try_get_context("env") or "dev"
try:
    settings = config.load(root)
    airflow = settings.environment(env).airflow
    release = None
    # `cdk destroy`, `ls` and `bootstrap` publish nothing, so a broken model must not stop them.
    if app.node.try_get_context("aws:cdk:bundling-stacks") != []:
        # The laptop installs the shipped pins itself, and may have no internet after that.
        if env != config.LOCAL or airflow.requirements or airflow.dbt_requirements:
            mwaa_files.check(airflow)
        release = bundle.build(root, env)
    WeirlineStack(app, config=settings, env_name=env, bundle=release)
except WeirlineError as error:
    sys.exit(f"Error: {error}")
app.synth()
