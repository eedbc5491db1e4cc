import re
import ssl

import botocore.session
import pytest
from botocore import loaders

from weirline import shipped
from weirline.warm import aws


@pytest.mark.parametrize("environment", ["dbt", "image"])
@pytest.mark.parametrize("package", aws.TESTED)
def test_the_versions_that_ship_are_tested(package, environment):
    pin = re.search(rf"^{package}==(\d+\.\d+)", shipped.pins(environment), re.MULTILINE)
    assert pin[1] in aws.TESTED[package]


@pytest.mark.parametrize("version", ["1.4.3", "1.46.0", "2.10.0"])
def test_an_untested_version_is_not_patched(version, monkeypatch):
    monkeypatch.setattr(aws.metadata, "version", lambda _: version)
    before = botocore.session.create_loader, ssl.SSLContext.__new__
    aws.preload("s3")
    aws.share_redshift_tls()
    assert (botocore.session.create_loader, ssl.SSLContext.__new__) == before


def without_prose(model):
    if isinstance(model, list):
        return list(map(without_prose, model))
    if isinstance(model, dict):
        return [
            (name, "" if name == "documentation" else without_prose(value))
            for name, value in model.items()
        ]
    return model


@pytest.mark.parametrize("kind", ["service-2", "endpoint-rule-set-1", "paginators-1"])
@pytest.mark.parametrize("service", ["s3", "redshift-serverless"])
def test_a_preloaded_model_lacks_only_its_prose(service, kind, monkeypatch):
    monkeypatch.setattr(botocore.session, "create_loader", loaders.create_loader)  # to undo it
    aws.preload(service)
    lean = botocore.session.get_session().get_component("data_loader")
    ours, stock = (each.load_service_model(service, kind) for each in (lean, loaders.Loader()))
    assert without_prose(ours) == without_prose(stock)
    assert not ours.get("documentation")
