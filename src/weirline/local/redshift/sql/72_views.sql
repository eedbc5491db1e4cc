-- Late-binding views, and what Redshift's materialized views have beyond PostgreSQL's.
--
-- A late-binding view calls a function that runs the text of its query, so it depends on no table.
-- That function is the view's own and has its owner's rights. Nobody may name it, since nobody may
-- use its schema. Only the view's columns are fixed: when a table of a name in its text changes,
-- the proxy has them worked out again, once the change is committed.

create schema if not exists pg_late_views;

create procedure weirline_create_late_view(
    name text, replace boolean, columns text, query text, definition text
) language plpgsql as $$
begin
    if not replace or to_regclass(name) is null then
        execute format('create view %s as select', name);
    else
        execute format('alter view %s reset (security_barrier)', name);  -- checks kind and owner
    end if;
    query := format('select * from (%s) as late_view %s', query, columns);
    begin
        perform set_config('search_path', '', true);
        execute format('create temporary view weirline_described as %s', query);
        raise no_data_found;
    exception
        when undefined_table then
            if sqlerrm ~ '^relation "[^.]*" does not' then
                raise 'All the relation names inside should be qualified when creating VIEW WITH NO SCHEMA BINDING.';
            end if;
        when no_data_found or undefined_column or undefined_function or invalid_schema_name
            or insufficient_privilege then null;
    end;
    perform weirline_make_late(name::regclass, query, definition);
    perform weirline_tell('tag', 'CREATE VIEW');
end $$;

create function weirline_make_late(view regclass, query text, definition text) returns void
language plpgsql security definer set search_path = pg_catalog as $$
declare runner text := format('pg_late_views.run_%s(text, boolean)', view::oid);
begin
    perform weirline_must_own(view);
    if to_regprocedure(runner) is null then
        execute format($sql$
            create function %s returns setof record language plpgsql rows 100000
            security definer set search_path = public as
            'begin if $2 then return query execute $1; else execute $1; end if; end'
        $sql$, runner);
        insert into pg_depend  -- so that it is dropped with the view
        values ('pg_proc'::regclass, runner::regprocedure, 0, 'pg_class'::regclass, view, 0, 'a');
    end if;
    perform weirline_set_note(view, 'late', query);
    perform weirline_set_note(view, 'definition', definition);
    perform weirline_follow_change(view);
    perform weirline_bind(view, true);
end $$;

-- A view that was replaced by an ordinary one still has its notes, but no longer calls its function.
create function weirline_is_late(view oid) returns boolean stable language plpgsql as $$
begin
    return exists (
        select from pg_rewrite
        join pg_depend on classid = 'pg_rewrite'::regclass and objid = pg_rewrite.oid
        join pg_proc on pg_proc.oid = refobjid
        where ev_class = view and proname = format('run_%s', view)::name
    );
end $$;

create function weirline_column_list(relation oid, typed boolean) returns text stable
return (
    select string_agg(
        format('%I %s', attname, case when typed then format_type(atttypid, atttypmod) end),
        ', ' order by attnum)
    from pg_attribute where attrelid = relation and attnum > 0
);

-- Give the view the columns that its query has now. If a table is missing, it has none or keeps
-- the old ones, and reading it gives the query's own error.
create function weirline_bind(view regclass, anew boolean) returns void language plpgsql as $$
declare
    query text := weirline_note(view, 'late');
    runner text := format('pg_late_views.run_%s', view::oid);
    typed text;
    names text;
begin
    begin
        execute format('select from %s(%L, false) as t (unknown int)', runner,
            'create temporary view weirline_described as ' || query);
        typed := weirline_column_list('pg_temp.weirline_described'::regclass, true);
        names := weirline_column_list('pg_temp.weirline_described'::regclass, false);
        raise no_data_found;  -- undoes it, and gives back the locks
    exception
        when no_data_found then null;
        when undefined_table or undefined_column or invalid_schema_name or insufficient_privilege
        then
            if not anew then
                return;
            end if;
    end;
    if not anew and typed = weirline_column_list(view, true) then
        return;
    end if;
    execute format('alter view %s reset (security_barrier)', view);  -- locks only the view
    -- CREATE OR REPLACE can only add columns, so they are taken away first, unless one is in use.
    if not exists (select from pg_depend where refobjid = view and refobjsubid > 0) then
        with gone as (delete from pg_attribute where attrelid = view)
        update pg_class set relnatts = 0 where oid = view;
    end if;
    execute format('create or replace view %s as select %s from %s(%L, true) as t (%s)',
        view, names, runner, format('select %s from (%s) as named', coalesce(names, '*'), query),
        coalesce(typed, 'unknown int'));
end $$;

create function weirline_rebind(view oid) returns void
language plpgsql security definer set search_path = pg_catalog set lock_timeout = '10s' as $$
begin
    perform pg_advisory_xact_lock(view::bigint);
    if weirline_is_late(view) then
        perform weirline_bind(view, false);
    end if;
end $$;

-- Called for each relation that is made or altered.
create function weirline_follow_change(relation oid) returns void language plpgsql as $$
declare changed record;
begin
    select relname, relowner into changed from pg_class where oid = relation;
    if weirline_note(relation, 'late') is not null then
        execute format('alter function pg_late_views.run_%s owner to %s',
            relation, changed.relowner::regrole);
    end if;
    perform weirline_tell('stale', objoid::text) from pg_seclabel
    where provider = 'late' and objoid <> relation
        and strpos(lower(label), lower(changed.relname::text)) > 0;
end $$;

create function pg_get_late_binding_view_cols() returns setof record language sql rows 10 as $$
    select nspname, relname, attname, format_type(atttypid, atttypmod)::varchar, attnum::int
    from pg_seclabel
    join pg_class on pg_class.oid = objoid
    join pg_namespace on pg_namespace.oid = relnamespace
    join pg_attribute on attrelid = objoid and attnum > 0
    where provider = 'late' and weirline_is_late(objoid)
    order by 1, 2, 5
$$;

create procedure weirline_set_auto_refresh(view regclass, wanted boolean)
language plpgsql security definer set search_path = pg_catalog as $$
begin
    execute format('alter materialized view %s reset (fillfactor)', view);  -- checks its kind
    perform weirline_must_own(view);
    perform weirline_set_note(view, 'layout', (coalesce(weirline_layout(view), '{}'::jsonb)
        || jsonb_build_object('auto', case when wanted then 'yes' else 'no' end))::text);
    perform weirline_tell('tag', 'ALTER MATERIALIZED VIEW');
end $$;

create procedure weirline_comment_on_view(view regclass, remark text) language plpgsql as $$
begin
    execute format('comment on %s view %s is %L',
        (select 'materialized' from pg_class where oid = view and relkind = 'm'), view, remark);
    perform weirline_tell('tag', 'COMMENT');
end $$;
