"""The stack that `cdk deploy` deploys."""
