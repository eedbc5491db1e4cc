-- The system views of users, roles and grants.

create view svv_roles as
select oid::int as role_id, substr(rolname, 6) as role_name
from pg_roles where rolname like 'role:%';

create view svv_user_grants as
select usesysid::int as user_id, usename::text as user_name, role_id, role_name, admin_option
from pg_auth_members
join pg_user on usesysid = member
join svv_roles on role_id = roleid::int;

create view svv_relation_privileges as
select nspname::text as namespace_name, relname::text as relation_name, privilege_type,
    grantee::int as identity_id,
    coalesce(regexp_replace(rolname::text, '^(role|group):', ''), 'public') as identity_name,
    case when grantee = 0 then 'public'
        else coalesce(substring(rolname::text from '^(role|group):'), 'user') end as identity_type,
    is_grantable as admin_option
from pg_class
join pg_namespace on pg_namespace.oid = relnamespace
cross join aclexplode(relacl)
left join pg_roles on pg_roles.oid = grantee
where grantee <> relowner and nspname !~ '^(pg_|information_schema$)';

-- SHOW GRANTS gives a group as a role whose name begins with a slash.
create view weirline_show_grants as
select database_name, schema_name, relation_name as object_name, 'TABLE'::text as object_type,
    privilege_type, identity_id,
    case identity_type when 'group' then '/' || identity_name else identity_name end
        as identity_name,
    replace(identity_type, 'group', 'role') as identity_type, admin_option,
    'TABLE'::text as privilege_scope
from svv_relation_privileges join weirline_schemas on nspname::text = namespace_name;

create view pg_user_info as select *, 'UNLIMITED'::text as useconnlimit from pg_user;

create view pg_redshift.pg_group as
select substr(groname::text, 7)::name as groname, grosysid, grolist
from pg_group where groname like 'group:%';

grant select on pg_redshift.pg_group, svv_roles, svv_user_grants, svv_relation_privileges,
    weirline_show_grants, pg_user_info to public;
