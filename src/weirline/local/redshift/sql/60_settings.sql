-- Settings of Redshift's that the proxy reads.
alter role all set redshift.enable_case_sensitive_identifier = off;
alter role all set redshift.enable_case_sensitive_super_attribute = off;
grant set on parameter redshift.enable_case_sensitive_identifier,
    redshift.enable_case_sensitive_super_attribute, redshift.query_group to public;
