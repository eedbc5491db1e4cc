-- Redshift's implicit casts. Its functions and operators take a number or a time where they want
-- text. An overload that is meant for text alone therefore takes VARCHAR, which nothing else
-- becomes unasked.

-- Text under another name, which text of any kind becomes unasked and nothing else does.
create type weirline_text;
create function weirline_text_in(cstring) returns weirline_text immutable strict
language internal as 'textin';
create function weirline_text_out(weirline_text) returns cstring immutable strict
language internal as 'textout';
create type weirline_text (input = weirline_text_in, output = weirline_text_out, like = text,
    typmod_in = varchartypmodin, typmod_out = varchartypmodout, category = 'S', preferred = true,
    collatable = true);
create cast (text as weirline_text) without function as implicit;
create cast (varchar as weirline_text) without function as implicit;
create cast (bpchar as weirline_text) with function text(bpchar) as implicit;
create cast (weirline_text as text) without function;
create cast (weirline_text as varchar) without function;

-- Comparisons of two types, as `template` makes them of $1 and $2, and the same the other way round.
create procedure weirline_compare(one text, other text, template text) language plpgsql as $$
declare
    sign text;
    word text;
    side record;
begin
    for sign, word in
        select * from unnest('{=,<>,<,<=,>,>=}'::text[], '{eq,ne,lt,le,gt,ge}'::text[])
    loop
        for side in
            values (one, other, '$1', '$2', sign), (other, one, '$2', '$1', case
                when word in ('eq', 'ne') then sign else translate(sign, '<>', '><') end)
        loop
            execute format('create function weirline_%s(%s, %s) returns boolean stable
                parallel safe return %s', word, side.column1, side.column2,
                format(template, side.column3, side.column5, side.column4));
            execute format('create operator %s (leftarg = %s, rightarg = %s,
                function = weirline_%s)', sign, side.column1, side.column2, word);
        end loop;
    end loop;
end $$;

create procedure weirline_operator(one text, sign text, other text, result text, body text)
language plpgsql as $$
declare label text := 'weirline_operator_' || encode(convert_to(sign, 'UTF8'), 'hex');
begin
    execute format('create function %s(%s, %s) returns %s stable parallel safe return %s',
        label, one, other, result, body);
    execute format('create operator %s (leftarg = %s, rightarg = %s, function = %s)',
        sign, one, other, label);
end $$;

-- PostgreSQL's || of text and anything would tie with text || text, now that both fit.
update pg_operator set oprname = '|||' where oprcode::text in ('anytextcat', 'textanycat');

do $$
declare kind text;
begin
    foreach kind in array '{int2,int4,int8,float4,float8,numeric,date,time,timetz,timestamp,
        timestamptz,interval,oid}'::text[]
    loop
        execute format('create cast (%s as text) with inout as implicit', kind);
        execute format('create cast (text as %s) with inout as assignment', kind);
        execute format('create cast (varchar as %s) with inout as assignment', kind);
    end loop;

    -- Beside text, a decimal compares as a number, and any other number as text.
    call weirline_compare('weirline_text', 'numeric', '%s::text::numeric %s %s');
    foreach kind in array '{int2,int4,int8,float4,float8}'::text[] loop
        call weirline_compare('weirline_text', kind, '%s::text %s %s::text');
    end loop;
    call weirline_compare('boolean', 'bigint', '%s %s (%s <> 0)');

    foreach kind in array '{-,*,/}'::text[] loop
        call weirline_operator('varchar', kind, 'numeric', 'numeric', '$1::numeric' || kind || '$2');
        call weirline_operator('numeric', kind, 'varchar', 'numeric', '$1' || kind || '$2::numeric');
    end loop;
end $$;

call weirline_operator('text', '||', 'boolean', 'text', '$1 || $2::text');
call weirline_operator('boolean', '||', 'text', 'text', '$1::text || $2');
call weirline_operator('varchar', '*', 'interval', 'interval', '$1::float8 * $2');
call weirline_operator('varchar', '+', 'varchar', 'text', '$1 || $2');

update pg_cast set castcontext = 'a'
where (castsource::regtype::text, casttarget::regtype::text)
    in (('integer', 'boolean'), ('boolean', 'integer'));
create function bool(smallint) returns boolean immutable parallel safe return $1 <> 0;
create function bool(bigint) returns boolean immutable parallel safe return $1 <> 0;
create function int2(boolean) returns smallint immutable parallel safe return $1::int;
create function int8(boolean) returns bigint immutable parallel safe return $1::int;
create cast (smallint as boolean) with function bool(smallint) as assignment;
create cast (bigint as boolean) with function bool(bigint) as assignment;
create cast (boolean as smallint) with function int2(boolean) as assignment;
create cast (boolean as bigint) with function int8(boolean) as assignment;

-- A cast to VARCHAR(n) goes through this one, which keeps the whole characters that fit in n bytes.
create function weirline_cut(whole weirline_text, modifier int) returns weirline_text
immutable strict parallel safe language plpgsql as $$
declare
    size int := modifier - 4;
    bytes bytea;
begin
    if octet_length(whole::text) <= size then
        return whole;
    end if;
    bytes := convert_to(whole::text, 'UTF8');
    while get_byte(bytes, size) & 192 = 128 loop
        size := size - 1;
    end loop;
    return convert_from(substr(bytes, 1, size), 'UTF8')::weirline_text;
end $$;
create cast (weirline_text as weirline_text) with function weirline_cut(weirline_text, int)
as implicit;

-- TRY_CAST. `model` is a null of the wanted type, and `kind` the type's name with its size.
create function weirline_try_cast(item anycompatible, model anyelement, kind text)
returns anyelement stable language plpgsql as $$
begin
    execute 'select $1::' || kind into model using item;
    return model;
exception when data_exception then
    return null;
end $$;

create function weirline_not_served(what text) returns text language plpgsql as $$
begin
    raise feature_not_supported
    using message = format('Redshift has %s, but the laptop''s warehouse does not', what);
end $$;

-- The guide does not say whether these add or join.
call weirline_operator('varchar', '+', 'numeric', 'text',
    $$weirline_not_served('+ of text and a number (cast one of them)')$$);
call weirline_operator('numeric', '+', 'varchar', 'text', '$2 + $1');
