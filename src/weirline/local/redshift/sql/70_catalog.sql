-- Redshift's system views that clients read, and the rules that it applies to new tables.

create function pg_get_late_binding_view_cols() returns setof record
language plpgsql rows 1 as 'begin end';

create view svv_external_columns as
select ''::text as schemaname, ''::text as tablename, ''::text as columnname,
    ''::text as external_type, 0 as columnnum
where false;

create view svv_columns as select *, null::text as remarks from information_schema.columns;
create view svv_tables as select *, null::text as remarks from information_schema.tables;

create view svv_roles as
select oid::int as role_id, substr(rolname, 6) as role_name
from pg_roles where rolname like 'role:%';

create view svv_user_grants as
select usesysid::int as user_id, usename::text as user_name, role_id, role_name, admin_option
from pg_auth_members
join pg_user on usesysid = member
join svv_roles on role_id = roleid::int;

grant select on svv_external_columns, svv_columns, svv_tables, svv_roles, svv_user_grants to public;

-- As on Redshift, only superusers may read this. dbt asks before it tries.
create view svv_table_info as
select current_database()::text as database, nspname::text as schema, pg_class.oid as table_id,
    relname::text as "table", 'N'::text as encoded, 'EVEN'::text as diststyle,
    null::text as sortkey1, null::int as max_varchar, null::text as sortkey1_enc,
    0 as sortkey_num, pg_table_size(pg_class.oid) / 1048576 as size, null::numeric as pct_used,
    null::numeric as unsorted, null::numeric as stats_off, greatest(reltuples, 0)::numeric as tbl_rows,
    null::numeric as skew_sortkey1, null::numeric as skew_rows
from pg_class join pg_namespace on pg_namespace.oid = relnamespace
where relkind = 'r' and nspname not in ('pg_catalog', 'information_schema');

-- Grants FOR TABLES and FOR SCHEMAS, which also cover what is made later.

create table weirline_scopes (privileges text, objects text, grantees text, schema text);

create procedure weirline_scope(verb text, what text, kind text, whom text, within text)
language plpgsql as $$
declare found_schema text;
begin
    delete from weirline_scopes
    where (lower(privileges), objects, grantees, schema)
        is not distinct from (lower(what), kind, whom, within);
    if verb = 'grant' then
        insert into weirline_scopes values (what, kind, whom, within);
    end if;
    for found_schema in
        select nspname from pg_namespace
        where nspname = coalesce(within, nspname) and nspname !~ '^(pg_|information_schema$)'
    loop
        execute format('%s %s on %s schema %I %s %s', verb, what,
            case kind when 'tables' then 'all tables in' end, found_schema,
            case verb when 'grant' then 'to' else 'from' end, whom);
    end loop;
end $$;

-- New and changed tables

create function weirline_too_long(size int) returns boolean language plpgsql as $$
begin
    raise string_data_right_truncation
    using message = format('value too long for type character varying(%s)', size);
end $$;

-- Refuse PostgreSQL's own types, and make VARCHAR(n) count bytes.
create function weirline_check_columns(relation regclass) returns void language plpgsql as $$
declare
    foreign_type text;
    changes text;
begin
    select format_type(atttypid, null) into foreign_type
    from pg_attribute join pg_type on pg_type.oid = atttypid
    where attrelid = relation and attnum > 0
        and (typcategory in ('A', 'C', 'G', 'I', 'R') or typname in ('json', 'jsonb', 'uuid'));
    if found then
        raise feature_not_supported
        using message = format('Redshift does not support columns of type %s', foreign_type);
    end if;

    select string_agg(case
        when wanted.name is null then format('drop constraint %I', present.name)
        else format('add constraint %I check (
            case when octet_length(%I) > %s then weirline_too_long(%3$s) end) not valid', wanted.name, attname, size)
    end, ', ') into changes
    from (
        select format('bytes_%s_%s', attnum, atttypmod - 4) as name, attname, atttypmod - 4 as size
        from pg_attribute
        where attrelid = relation and atttypid = 'varchar'::regtype and atttypmod > 0
    ) as wanted
    full join (
        select conname::text as name from pg_constraint
        where conrelid = relation and conname like 'bytes%'
    ) as present on present.name = wanted.name
    where wanted.name is null or present.name is null;
    if changes is not null then
        execute format('alter table %s %s', relation, changes);
    end if;
end $$;

-- The proxy leaves a table's sort key in a comment of the statement that creates it. Each of its
-- columns gets an index, since Redshift can skip blocks by any one of them.
create function weirline_index_sort_key(relation regclass) returns void language plpgsql as $$
declare sorted record;
begin
    for sorted in
        select item, place
        from regexp_matches(current_query(), '/\*sortkey ([0-9a-f]+)\*/', 'g') as found_note,
            cast(convert_from(decode(found_note[1], 'hex'), 'UTF8') as json) as note,
            json_array_elements_text(note -> 'columns') with ordinality as items (item, place)
        where (note ->> 'table')::name = (select relname from pg_class where oid = relation)
    loop
        execute format('create index sortkey_%s_%s on %s (%I)',
            relation::oid, sorted.place, relation, sorted.item);
    end loop;
end $$;

create function weirline_after_ddl() returns event_trigger
language plpgsql security definer set search_path = pg_catalog as $$
declare
    made record;
    scope record;
begin
    for made in
        select objid, object_type, schema_name, object_identity, command_tag <> 'ALTER TABLE' as new
        from pg_event_trigger_ddl_commands()
        where object_type in ('table', 'view', 'materialized view', 'schema')
    loop
        if made.object_type = 'table' then
            perform weirline_check_columns(made.objid);
        end if;
        continue when not made.new or made.schema_name = 'pg_temp';
        if made.object_type = 'table' and strpos(current_query(), '/*sortkey ') > 0 then
            perform weirline_index_sort_key(made.objid);
        end if;
        for scope in
            select * from weirline_scopes
            where (objects = 'schemas') = (made.object_type = 'schema')
                and (schema is null or schema = made.schema_name)
        loop
            execute format('grant %s on %s %s to %s', scope.privileges,
                rtrim(scope.objects, 's'), made.object_identity, scope.grantees);
        end loop;
    end loop;
end $$;

create event trigger weirline_after_ddl on ddl_command_end
when tag in ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'ALTER TABLE', 'CREATE VIEW',
    'CREATE MATERIALIZED VIEW', 'CREATE SCHEMA')
execute function weirline_after_ddl();
