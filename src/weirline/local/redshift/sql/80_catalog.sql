-- The catalog of relations as Redshift shows it, to dbt, psql and BI tools.

create function weirline_diststyle(relation oid) returns text stable
return case
    when weirline_layout(relation) -> 'distkey' is not null
        then format('KEY(%s)', weirline_layout(relation) -> 'distkey' ->> 0)
    when weirline_layout(relation) ->> 'diststyle' <> 'auto'
        then upper(weirline_layout(relation) ->> 'diststyle')
    when weirline_layout(relation) -> 'definition' is not null
        and weirline_layout(relation) -> 'diststyle' is null then 'EVEN'
    else 'AUTO(EVEN)'
end;

-- The columns of an interleaved key alternate in sign.
create function weirline_sort_place(relation oid, attribute name) returns int stable
return coalesce((
    select case when weirline_layout(relation) -> 'interleaved' is not null and place % 2 = 1
        then -place else place end
    from jsonb_array_elements_text(weirline_layout(relation) -> 'sortkey')
        with ordinality as items (item, place)
    where item = attribute::text
)::int, 0);

-- PostgreSQL's own catalog, where Redshift's differs. The proxy sends queries here. A materialized
-- view is a view, a late-binding view has no columns, and our indexes and checks are out of sight.

create schema if not exists pg_redshift;
grant usage on schema pg_redshift to public;

create function weirline_select_list(relation regclass, changes jsonb) returns text stable
return (
    select string_agg(
        format('%s as %I', coalesce(changes ->> attname::text, quote_ident(attname)), attname),
        ', ' order by attnum)
    from pg_attribute where attrelid = relation and attnum > 0
);

do $$
declare
    kinds text := '''r''::"char", ''v''::"char"';
    columns text := rtrim(weirline_postgres_query('information_schema.columns'::regclass), ';');
    tables text := rtrim(weirline_postgres_query('information_schema.tables'::regclass), ';');
    late text := 'select objoid from pg_seclabel where provider = ''late'' and weirline_is_late(objoid)';
begin
    execute format($sql$
        create view pg_redshift.pg_class as
        select %s, case left(weirline_diststyle(oid), 3)
            when 'EVE' then 0 when 'KEY' then 1 when 'ALL' then 8 else 9 end::smallint as reldiststyle
        from pg_class where not (relkind = 'i' and relname ~ '^sortkey_')
    $sql$, weirline_select_list('pg_class', jsonb_build_object(
        'relkind', 'case relkind when ''m'' then ''v''::"char" else relkind end',
        'relhasindex', 'false', 'relchecks', '0::smallint')));
    execute format($sql$
        create view pg_redshift.pg_attribute as
        select %s, weirline_sort_place(attrelid, attname) as attsortkeyord,
            coalesce(weirline_layout(attrelid) -> 'distkey' ->> 0 = attname::text, false)
                as attisdistkey,
            0 as attencodingtype
        from pg_attribute where attrelid not in (%s)
    $sql$, weirline_select_list('pg_attribute', '{"attmissingval": "null::text"}'), late);
    execute format('create view pg_redshift.columns as %s and c.oid not in (%s)',
        replace(columns, kinds, kinds || ', ''m''::"char"'), late);
    execute format('create view pg_redshift.tables as %s',
        replace(replace(tables, kinds, kinds || ', ''m''::"char"'),
            'c.relkind = ''v''::"char"', 'c.relkind in (''v'', ''m'')'));
end $$;

create view pg_redshift.pg_views as
select nspname as schemaname, relname as viewname, pg_get_userbyid(relowner) as viewowner,
    weirline_view_definition(pg_class.oid) as definition
from pg_class join pg_namespace on pg_namespace.oid = relnamespace
where relkind in ('v', 'm');

create view pg_redshift.views as
select current_database() as table_catalog, nspname as table_schema, relname as table_name,
    case when pg_has_role(relowner, 'usage') then weirline_view_definition(pg_class.oid) end
        as view_definition,
    'NONE'::text as check_option, 'NO'::text as is_updatable, 'NO'::text as is_insertable_into
from pg_class join pg_namespace on pg_namespace.oid = relnamespace
where relkind in ('v', 'm') and not pg_is_other_temp_schema(relnamespace)
    and (pg_has_role(relowner, 'usage') or has_any_column_privilege(pg_class.oid, 'select'));

-- Redshift has no function behind a late-binding view, and none that an upgrade has retired.
create function weirline_is_hidden_schema(schema name) returns boolean immutable
return schema = 'pg_late_views' or starts_with(schema::text, 'pg_retired_');

create view pg_redshift.pg_proc as
select * from pg_proc
where pronamespace not in (select oid from pg_namespace where weirline_is_hidden_schema(nspname));

create view pg_redshift.routines as
select * from information_schema.routines where not weirline_is_hidden_schema(routine_schema);

grant select on all tables in schema pg_redshift to public;

-- Redshift's own views. A schema named "database.schema" stands for another database's.

create view weirline_schemas as
select oid as schema_id, nspname, nspowner, nspacl,
    coalesce(substring(nspname::text from '^([^.]+)\.'), current_database()::text) as database_name,
    regexp_replace(nspname::text, '^[^.]+\.', '') as schema_name
from pg_namespace
where (nspname !~ '^pg_' or nspname = 'pg_catalog') and has_schema_privilege(oid, 'usage');

create view weirline_relations as
select oid as id, database_name, schema_name, relname::text as table_name, relkind,
    pg_get_userbyid(relowner)::text as owner, array_to_string(relacl, '~') as table_acl,
    obj_description(oid, 'pg_class') as remarks,
    case relkind when 'r' then 'TABLE' else 'VIEW' end as table_type
from pg_class join weirline_schemas on schema_id = relnamespace
where relkind in ('r', 'v', 'm') and nspname not in ('pg_catalog', 'information_schema')
    and (pg_has_role(relowner, 'usage') or has_any_column_privilege(oid, 'select'));

create view weirline_columns as
select database_name, schema_name, table_name, attname::text as column_name,
    attnum::int as ordinal_position, pg_get_expr(adbin, adrelid) as column_default,
    case when attnotnull then 'NO' else 'YES' end as is_nullable,
    format_type(atttypid, null) as data_type, format_type(atttypid, atttypmod) as full_type,
    information_schema._pg_char_max_length(atttypid, atttypmod) as character_maximum_length,
    information_schema._pg_numeric_precision(atttypid, atttypmod) as numeric_precision,
    information_schema._pg_numeric_scale(atttypid, atttypmod) as numeric_scale,
    col_description(id, attnum) as remarks, weirline_sort_place(id, attname) as sortkey,
    coalesce(weirline_layout(id) -> 'distkey' ->> 0 = attname::text, false) as distkey, id
from weirline_relations
join pg_attribute on attrelid = id and attnum > 0 and not attisdropped
left join pg_attrdef on adrelid = id and adnum = attnum;

-- A name in double quotes folds to lower case too, unless a relation has it as it is written.
create function pg_get_cols(relation text) returns setof record stable strict
language sql rows 10 as $$
    select nspname, relname, attname, format_type(atttypid, atttypmod)::varchar,
        (row_number() over (order by attnum))::int
    from pg_class
    join pg_namespace on pg_namespace.oid = relnamespace
    join pg_attribute on attrelid = pg_class.oid and attnum > 0 and not attisdropped
    where pg_class.oid = coalesce(to_regclass(relation), lower(relation)::regclass)
    order by attnum
$$;

create view svv_redshift_databases as
select datname::text as database_name, datdba::int as database_owner,
    'local'::text as database_type, null::text as database_acl, null::text as database_options,
    'Snapshot Isolation'::text as database_isolation_level
from pg_database where not datistemplate and datname <> 'postgres'
union select database_name, nspowner::int, 'local', null, null, 'Snapshot Isolation'
from weirline_schemas where database_name not in (select datname::text from pg_database);

create view svv_all_schemas as
select database_name, schema_name, nspowner::int as schema_owner, 'local'::text as schema_type,
    array_to_string(nspacl, '~') as schema_acl, null::text as source_database,
    null::text as schema_option
from weirline_schemas;
create view svv_redshift_schemas as
select database_name, schema_name, schema_owner, schema_type, schema_acl, schema_option
from svv_all_schemas;

-- When a table's newest rows were committed. Tables are listed while others build and drop them, so
-- this keeps no lock, and gives null for a table that is gone or stays locked.
create function weirline_last_insert(relation regclass) returns timestamp stable
language plpgsql cost 100000 set lock_timeout = '2s' as $$
declare latest timestamptz;
begin
    execute format(
        'select max(pg_xact_commit_timestamp(id)) from (select xmin from %s group by 1) as ids (id)',
        relation) into latest;
    raise no_data_found;  -- Only leaving the block by an error gives its lock back.
exception when no_data_found or undefined_table or invalid_schema_name or syntax_error
    or lock_not_available then
    return latest at time zone 'UTC';
end $$;

create view svv_all_tables as
select database_name, schema_name, table_name, table_type, table_acl, remarks
from weirline_relations;
create view svv_redshift_tables as
select database_name, schema_name, table_name, table_type, table_acl, remarks, owner as table_owner
from weirline_relations;
create view weirline_show_tables as
select database_name, schema_name, table_name, table_type, table_acl, remarks, owner,
    null::timestamp as last_altered_time,
    case when relkind = 'r' and has_table_privilege(id, 'select')
        then weirline_last_insert(id) end as last_modified_time,
    case when relkind <> 'v' then weirline_diststyle(id) end as dist_style,
    case when relkind = 'm' then 'MATERIALIZED VIEW' when weirline_is_late(id)
        then 'LATE BINDING VIEW' else 'REGULAR ' || table_type end as table_subtype
from weirline_relations;

create view svv_all_columns as
select database_name, schema_name, table_name, column_name, ordinal_position, column_default,
    is_nullable, data_type, character_maximum_length, numeric_precision, numeric_scale, remarks
from weirline_columns;
create view svv_redshift_columns as
select database_name, schema_name, table_name, column_name, ordinal_position,
    full_type as data_type, column_default, is_nullable, 'none'::text as encoding, distkey, sortkey,
    null::text as column_acl, remarks
from weirline_columns;

-- svv_all_tables('lake') is that view, and also the laptop's own tables as those of the database
-- lake, where it has none of the same name. The proxy calls these: see dialect/databases.py.
do $$
declare listing text;
begin
    foreach listing in array array['svv_all_schemas', 'svv_all_tables', 'svv_all_columns',
        'svv_redshift_schemas', 'svv_redshift_tables', 'svv_redshift_columns', 'weirline_show_tables']
    loop
        execute format($sql$
            create function %1$I(variadic text[]) returns setof %1$I stable language sql as $body$
                select * from %1$I
                union all
                select %2$s from %1$I as home, unnest($1) as other
                where home.database_name = current_database()::text and not exists (
                    select from pg_namespace left join pg_class on relnamespace = pg_namespace.oid
                    where nspname = other || '.' || home.schema_name and %3$s)
            $body$
        $sql$, listing, weirline_select_list(listing::regclass, '{"database_name": "other"}'),
            case when listing ~ 'schemas' then 'true' else 'relname = home.table_name' end);
    end loop;
end $$;

create view svv_tables as
select table_catalog, table_schema, table_name, table_type,
    (select obj_description(pg_class.oid, 'pg_class') from pg_class
    join pg_namespace on pg_namespace.oid = relnamespace
    where nspname = table_schema and relname = table_name) as remarks
from pg_redshift.tables;
create view svv_columns as
select database_name as table_catalog, schema_name as table_schema, table_name, column_name,
    ordinal_position, column_default, is_nullable, data_type, character_maximum_length,
    numeric_precision,
    case when data_type = 'numeric' then 10 when numeric_precision > 0 then 2 end
        as numeric_precision_radix,
    numeric_scale, case when data_type ~ '^time' then 6 end as datetime_precision,
    null::text as interval_type, null::text as interval_precision,
    null::text as character_set_catalog, null::text as character_set_schema,
    null::text as character_set_name, null::text as collation_catalog,
    null::text as collation_schema, null::text as collation_name, null::text as domain_name, remarks
from weirline_columns where database_name = current_database()::text;

-- As on Redshift, only the schemas of the search path.
create view pg_table_def as
select schema_name as schemaname, table_name as tablename, column_name as "column",
    full_type as type, 'none'::text as encoding, distkey, sortkey, is_nullable = 'NO' as "notnull"
from weirline_columns
where schema_name::name = any(current_schemas(false)) and not weirline_is_late(id)
    and database_name = current_database()::text
order by id, ordinal_position;

create view svv_mv_info as
select database_name, schema_name, owner as user_name, table_name as name,
    null::char(1) as is_stale, 0 as state, 'f'::char(1) as autorewrite,
    case weirline_layout(id) ->> 'auto' when 'yes' then 't' else 'f' end::char(1) as autorefresh
from weirline_relations where relkind = 'm';
create view stv_mv_info as
select database_name as db_name, schema_name as schema, name, is_stale,
    user_name as owner_user_name, state, autorefresh, autorewrite
from svv_mv_info;

-- No table is external here: a sample that stands in for an external table is an ordinary one.
create view svv_external_schemas as
select oid as esoid, 1::smallint as eskind, nspname as schemaname, nspowner::int as esowner,
    ''::text as databasename, ''::text as esoptions
from pg_namespace join pg_seclabel on objoid = oid and provider = 'external';
create view svv_external_tables as
select ''::text as redshift_database_name, ''::text as schemaname, ''::text as tablename,
    ''::text as tabletype, ''::text as location, ''::text as input_format, ''::text as output_format,
    ''::text as serialization_lib, ''::text as serde_parameters, 0 as compressed,
    ''::text as parameters
where false;
create view svv_external_columns as
select ''::text as redshift_database_name, ''::text as schemaname, ''::text as tablename,
    ''::text as columnname, ''::text as external_type, 0 as columnnum, 0 as part_key,
    ''::text as is_nullable
where false;

-- Only what dbt's freshness reads.
create view sys_query_detail as
select oid as table_id, relname::text as table_name, 'insert'::text as step_name,
    weirline_last_insert(oid) as start_time
from pg_class
where relkind = 'r' and oid >= 16384 and relpersistence = 'p' and has_table_privilege(oid, 'select');

create function weirline_identity_clause(relation oid, attribute int) returns text stable
return (
    select format(' %sIDENTITY(%s, %s)',
        case attidentity when 'd' then 'GENERATED BY DEFAULT AS ' end, seqstart, seqincrement)
    from pg_attribute
    join pg_depend on refclassid = 'pg_class'::regclass and refobjid = attrelid
        and refobjsubid = attnum and classid = 'pg_class'::regclass and deptype = 'i'
    join pg_sequence on seqrelid = objid
    where attrelid = relation and attnum = attribute
);

create function weirline_table_definition(relation oid) returns text stable
return (
    select format(E'CREATE TABLE %s.%s (\n%s\n)\n%s;', quote_ident(min(schema_name)),
        quote_ident(min(table_name)),
        string_agg(format('    %I %s%s%s%s', column_name, full_type, ' DEFAULT ' || column_default,
            weirline_identity_clause(id, ordinal_position),
            case is_nullable when 'NO' then ' NOT NULL' end), E',\n' order by ordinal_position),
        concat_ws(E'\n',
            case weirline_layout(relation) ->> 'backup' when 'no' then 'BACKUP NO' end,
            'DISTSTYLE ' || split_part(weirline_diststyle(relation), '(', 1),
            'DISTKEY ( ' || min(quote_ident(column_name)) filter (where distkey) || ' )',
            case when min(sortkey) < 0 then 'INTERLEAVED ' else '' end || 'SORTKEY ( '
                || string_agg(quote_ident(column_name), ', ' order by abs(sortkey))
                    filter (where sortkey <> 0) || ' )'))
    from weirline_columns where id = relation
);

grant select on weirline_columns, svv_redshift_databases, svv_all_schemas, svv_redshift_schemas,
    svv_all_tables, svv_redshift_tables, weirline_show_tables, svv_all_columns,
    svv_redshift_columns, svv_tables, svv_columns, pg_table_def, svv_mv_info,
    stv_mv_info, svv_external_schemas, svv_external_tables, svv_external_columns, sys_query_detail
to public;

-- As on Redshift, only superusers may read this without a grant.
create view svv_table_info as
select database_name as database, schema_name as schema, id as table_id, table_name as "table",
    'N'::text as encoded, weirline_diststyle(id) as diststyle,
    case when weirline_layout(id) -> 'interleaved' is not null then 'INTERLEAVED'
        else weirline_layout(id) -> 'sortkey' ->> 0 end as sortkey1,
    (select coalesce(max(atttypmod - 4), 0) from pg_attribute
    where attrelid = id and atttypid = 'varchar'::regtype and atttypmod > 0) as max_varchar,
    null::text as sortkey1_enc,
    coalesce(jsonb_array_length(weirline_layout(id) -> 'sortkey'), 0) as sortkey_num,
    pg_table_size(id) / 1048576 + 1 as size, null::numeric as pct_used, null::numeric as unsorted,
    null::numeric as stats_off, pg_stat_get_live_tuples(id)::numeric as tbl_rows,
    null::numeric as skew_sortkey1, null::numeric as skew_rows,
    pg_stat_get_live_tuples(id)::numeric as estimated_visible_rows
from weirline_relations where relkind <> 'v' and database_name = current_database()::text;
