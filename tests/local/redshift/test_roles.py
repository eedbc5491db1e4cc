"""IAM's rules, as the stand-in applies them. tests/cdk/test_lifecycle.py has a deployed role."""

import pytest

from weirline.local.redshift.roles import allows

BUCKET = "arn:aws:s3:::raw"
POLICY = [
    {"Effect": "Allow", "Action": "s3:get*", "Resource": [f"{BUCKET}/a[1]/*.csv", f"{BUCKET}/?"]},
    {"Effect": "Deny", "NotAction": "s3:ListBucket", "Resource": f"{BUCKET}/*/secret*"},
    {
        "Effect": "Allow",
        "Action": "s3:ListBucket",
        "Resource": BUCKET,
        "Condition": {"StringLike": {"s3:prefix": ["a/*"]}},
    },
]


@pytest.mark.parametrize(
    ("key", "allowed"),
    [
        ("a[1]/deep/x.csv", True),
        ("x", True),
        ("xx", False),
        ("a1/x.csv", False),
        ("a[1]/x.CSV", False),
        ("a[1]/secret.csv", False),
    ],
)
def test_a_key_must_match_an_allow_and_no_deny(key, allowed):
    assert allows(POLICY, "s3:GetObject", f"{BUCKET}/{key}", None) == allowed
    assert not allows(POLICY, "s3:PutObject", f"{BUCKET}/{key}", None)


def test_a_listing_needs_its_prefix():
    prefixes = ("a/", "a/b", "a", "", None)
    assert [p for p in prefixes if allows(POLICY, "s3:ListBucket", BUCKET, p)] == ["a/", "a/b"]
