-- SUPER is JSONB under Redshift's name and type id, which drivers look up in a table of their own.
-- It is lax: what does not fit a value's type gives null, and JSON's null is SQL's.

create type super;
update pg_type set oid = 4000 where typname = 'super';
create function super_in(cstring) returns super immutable strict language internal as 'jsonb_in';
create function super_out(super) returns cstring immutable strict language internal as 'jsonb_out';
create type super (input = super_in, output = super_out, like = jsonb);
-- Redshift's driver sends a null parameter as binary.
create function super_recv(internal) returns super immutable strict language internal as 'jsonb_recv';
alter type super set (receive = super_recv);
create cast (super as jsonb) without function as implicit;
create cast (jsonb as super) without function as assignment;

create function weirline_super(jsonb) returns super immutable return nullif($1, 'null')::super;
create function json_parse(text) returns super immutable return weirline_super($1::jsonb);
-- In quotes, because PostgreSQL 17 makes the name a keyword.
create function "json_serialize"(super) returns text immutable
return weirline_compact($1::jsonb::text);
create function json_serialize_to_varbyte(super) returns bytea stable
return "json_serialize"($1)::bytea;
create function json_size(super) returns int immutable return octet_length("json_serialize"($1));
create function json_typeof(super) returns text immutable return jsonb_typeof($1);

-- Casts

create function weirline_scalar(super) returns text immutable
return case when jsonb_typeof($1) not in ('object', 'array') then $1::jsonb #>> '{}' end;
create function weirline_string(super) returns text immutable
return case when jsonb_typeof($1) = 'string' then $1::jsonb #>> '{}' end;
create function weirline_number(super) returns numeric immutable
return case when jsonb_typeof($1) = 'number' then $1::jsonb::numeric end;
create function weirline_is_whole(super, bits int) returns boolean immutable
return coalesce(scale(weirline_number($1)) = 0
    and weirline_number($1) between -(2::numeric ^ (bits - 1)) and 2::numeric ^ (bits - 1) - 1, false);

do $$
declare
    kind text;
    body text;
begin
    foreach kind in array '{text,varchar,bpchar}'::text[] loop
        execute format('create cast (super as %s) with function weirline_scalar(super) as assignment', kind);
    end loop;
    foreach kind in array '{int2,int4,int8,float4,float8,numeric,bool,date,time,timetz,timestamp,
        timestamptz}'::text[]
    loop
        body := case
            when kind = 'bool' then 'case when weirline_is_whole($1, 64) then weirline_number($1) <> 0
                when jsonb_typeof($1) <> ''number'' then weirline_scalar($1)::bool end'
            when kind ~ 'date|time' then 'weirline_string($1)::' || kind
            when kind ~ 'int' then format('case jsonb_typeof($1) when ''string''
                then weirline_string($1)::%1$s when ''boolean'' then $1::jsonb::bool::%1$s
                else weirline_number($1)::%1$s end', kind)
            else 'weirline_scalar($1)::' || kind
        end;
        execute format($sql$
            create function weirline_as_%1$s(super) returns %1$s stable strict language plpgsql
            as $body$ begin return %2$s; exception when data_exception then return null; end $body$;
            create cast (super as %1$s) with function weirline_as_%1$s(super) as assignment$sql$,
            kind, body);
    end loop;
    foreach kind in array '{text,varchar,bpchar,int2,int4,int8,float4,float8,numeric,bool}'::text[] loop
        execute format($sql$
            create function weirline_from_%1$s(%1$s) returns super stable return to_jsonb($1)::super;
            create cast (%1$s as super) with function weirline_from_%1$s(%1$s) as assignment$sql$, kind);
    end loop;
end $$;

-- Operators. Values of different types are unequal, and have no order.

create function weirline_unlike(super, sign text) returns boolean immutable
return case when $1 is not null then case sign when '=' then false when '<>' then true end end;

do $$
declare
    kind text;
    sign text;
begin
    foreach kind in array '{text,int2,int4,int8,float4,float8,numeric,bool}'::text[] loop
        call weirline_compare('super', kind, 'case when jsonb_typeof(%1$s) = jsonb_typeof(to_jsonb(%3$s))
            then %1$s::jsonb %2$s to_jsonb(%3$s)
            when %3$s is not null then weirline_unlike(%1$s, %2$L) end');
    end loop;
    foreach kind in array '{date,timestamp,timestamptz}'::text[] loop
        call weirline_compare('super', kind, '%s::' || kind || ' %s %s');
    end loop;
    foreach sign in array '{+,-,*,/,%}'::text[] loop
        call weirline_operator('super', sign, 'super', 'super', format(case sign
            when '+' then 'coalesce((%s)::super, (weirline_string($1) || weirline_string($2))::super)'
            when '/' then '(case when weirline_is_whole($1, 64) and weirline_is_whole($2, 64)
                then div(weirline_number($1), weirline_number($2)) else %s end)::super'
            else '(%s)::super'
        end, 'weirline_number($1) ' || sign || ' weirline_number($2)'));
        foreach kind in array '{int2,int4,int8,float8,numeric}'::text[] loop
            call weirline_operator('super', sign, kind, 'super', '$1' || sign || '$2::super');
            call weirline_operator(kind, sign, 'super', 'super', '$1::super' || sign || '$2');
        end loop;
    end loop;
    foreach sign in array '{<,<=,>,>=}'::text[] loop
        call weirline_operator('super', sign, 'jsonb', 'boolean', format(
            'case when jsonb_typeof($1) = jsonb_typeof($2) then $1::jsonb %s $2 end', sign));
    end loop;
    foreach sign in array array['len(%s)', 'length(%s)', 'btrim(%s)', 'ltrim(%s)', 'rtrim(%s)',
        'md5(%s)', 'initcap(%s)', '"left"(%s, $2::int)', '"right"(%s, $2::int)',
        '"substring"(%s, $2::int, $3::int)', 'replace(%s, $2::text, $3::text)',
        'split_part(%s, $2::text, $3::int)']
    loop
        execute format('create function %s returns %s immutable return %s',
            regexp_replace(format(sign, 'super'), '\$\d::', '', 'g'),
            case when sign ~ '^len' then 'int' else 'text' end, format(sign, 'weirline_string($1)'));
    end loop;
    foreach sign in array '{~~,!~~,~~*,!~~*,~,!~}'::text[] loop
        call weirline_operator('super', sign, 'text', 'boolean', 'weirline_string($1) ' || sign || ' $2');
    end loop;
    foreach sign in array '{abs,ceil,ceiling,floor,round,trunc}'::text[] loop
        execute format('create function %1$s(super) returns super stable
            return %1$s(weirline_number($1))::super', sign);
    end loop;
    foreach sign in array '{lower,upper}'::text[] loop
        execute format('create function %1$s(super) returns super stable
            return coalesce(%1$s(weirline_string($1))::super, $1)', sign);
    end loop;
end $$;
call weirline_operator('super', '||', 'text', 'text', 'weirline_scalar($1) || $2');
call weirline_operator('text', '||', 'super', 'text', '$1 || weirline_scalar($2)');
-- The second is JSONB, or PostgreSQL would take a quoted word there for a SUPER, and read it as JSON.
call weirline_operator('super', '||', 'jsonb', 'text', '$1 || weirline_scalar($2::super)');
create function weirline_negative(super) returns super stable return (-weirline_number($1))::super;
create operator - (rightarg = super, function = weirline_negative);
create function weirline_temporal(super) returns timestamp stable return $1::timestamp;

-- Aggregates

create function weirline_add(super, super) returns super stable
return coalesce(weirline_number($1) + weirline_number($2), weirline_number($1), weirline_number($2))::super;
create function weirline_least(super, super) returns super immutable strict return least($1, $2);
create function weirline_greatest(super, super) returns super immutable strict return greatest($1, $2);
create function weirline_count_in(numeric[], super) returns numeric[] immutable strict
return coalesce(weirline_count_in($1, weirline_number($2)), $1);
create function weirline_super_mean(numeric[]) returns super stable return weirline_mean($1)::super;
create aggregate sum(super) (sfunc = weirline_add, stype = super);
create aggregate min(super) (sfunc = weirline_least, stype = super);
create aggregate max(super) (sfunc = weirline_greatest, stype = super);
create aggregate avg(super) (sfunc = weirline_count_in, stype = numeric[], initcond = '{0, 0}',
    finalfunc = weirline_super_mean);

-- Navigating and unnesting

create function weirline_at(super, varchar) returns super immutable
return weirline_super($1::jsonb -> $2::text);
create function weirline_at(super, bigint) returns super immutable
return case when jsonb_typeof($1) = 'array' and $2 >= 0 then weirline_super($1::jsonb -> $2::int) end;

create function weirline_indexed(super) returns table (item super, place bigint) immutable rows 5
language sql as $$
    select weirline_super(item), place - 1
    from jsonb_array_elements(case jsonb_typeof($1) when 'array' then $1::jsonb end)
        with ordinality as items (item, place)
$$;
create function unnest(super) returns setof super immutable rows 5
language sql as 'select item from weirline_indexed($1)';
create function weirline_attributes(super) returns table (item super, label text) immutable rows 5
language sql as $$
    select weirline_super(value), key
    from jsonb_each(case jsonb_typeof($1) when 'object' then $1::jsonb end)
$$;

-- Arrays and objects

create function weirline_array(variadic super[] default '{}') returns super stable
return (select coalesce(jsonb_agg(item::jsonb), '[]') from unnest($1) as item)::super;
create function weirline_object(text[], super[]) returns super stable
return (
    select coalesce(jsonb_object_agg(label, item::jsonb), '{}') from unnest($1, $2) as pairs (label, item)
)::super;
create function get_array_length(super) returns int immutable
return case when jsonb_typeof($1) = 'array' then jsonb_array_length($1) end;
create function array_concat(super, super) returns super immutable
return case when jsonb_typeof($1) = 'array' and jsonb_typeof($2) = 'array'
    then ($1::jsonb || $2::jsonb)::super end;
create function split_to_array(text, text default ',') returns super stable
return to_jsonb(string_to_array($1, $2))::super;
create function subarray(whole super, start bigint, size bigint default null) returns super stable
return case when jsonb_typeof(whole) = 'array' then weirline_array(variadic array(
    select item from weirline_indexed(whole)
    where place >= start + case when start < 0 then get_array_length(whole) else 0 end
    order by place limit size
)) end;
create function array_flatten(super) returns super stable language plpgsql as $$
begin
    return case when jsonb_typeof($1) = 'array' then weirline_array(variadic array(
        select leaf from unnest($1) as item,
            unnest(coalesce(array_flatten(item), weirline_array(item))) as leaf
    )) end;
end $$;

-- What a value is. JSONB does not tell a double from a decimal, so IS_FLOAT is not here.

do $$
declare
    label text;
    test text;
begin
    for label, test in values
        ('array', 'jsonb_typeof($1) = ''array'''), ('object', 'jsonb_typeof($1) = ''object'''),
        ('boolean', 'jsonb_typeof($1) = ''boolean'''), ('varchar', 'jsonb_typeof($1) = ''string'''),
        ('decimal', 'jsonb_typeof($1) = ''number'''), ('scalar', 'weirline_scalar($1) is not null'),
        ('char', 'octet_length(weirline_string($1)) = length(weirline_string($1))'),
        ('smallint', 'weirline_is_whole($1, 16)'), ('integer', 'weirline_is_whole($1, 32)'),
        ('bigint', 'weirline_is_whole($1, 64)')
    loop
        execute format('create function is_%s(super) returns boolean immutable
            return coalesce(%s, false)', label, test);
    end loop;
end $$;
create function decimal_scale(super) returns int immutable return scale(weirline_number($1));
create function decimal_precision(super) returns int immutable
return greatest(length(ltrim(trunc(abs(weirline_number($1)))::text, '0')) + decimal_scale($1),
    sign(decimal_scale($1) + 1));
