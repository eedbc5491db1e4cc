"""What CloudFormation cannot do itself. Lambda runs these with boto3 alone."""
