-- Redshift's functions that PostgreSQL lacks, or has with another meaning.
set search_path = pg_catalog;

-- Dates and times

create function getdate() returns timestamp stable
return date_trunc('second', statement_timestamp())::timestamp;

create function trunc(timestamp) returns date immutable return $1::date;
create function trunc(timestamptz) returns date stable return $1::date;
create function trunc(date) returns date immutable return $1;
create function date_trunc(text, date) returns timestamp immutable
return date_trunc($1, $2::timestamp);

-- Counts the boundaries crossed, not the whole periods passed. A week begins on Sunday.
create function date_diff(part text, a timestamp, b timestamp) returns bigint immutable
return case part
    when 'year' then extract(year from b) - extract(year from a)
    when 'quarter' then
        4 * (extract(year from b) - extract(year from a))
        + extract(quarter from b) - extract(quarter from a)
    when 'month' then
        12 * (extract(year from b) - extract(year from a))
        + extract(month from b) - extract(month from a)
    when 'week' then (b::date - extract(dow from b)::int - a::date + extract(dow from a)::int) / 7
    when 'day' then b::date - a::date
    when 'decade' then extract(decade from b) - extract(decade from a)
    when 'century' then extract(century from b) - extract(century from a)
    when 'millennium' then extract(millennium from b) - extract(millennium from a)
    else extract(epoch from date_trunc(part, b) - date_trunc(part, a))
        / extract(epoch from ('1 ' || part)::interval)
end;

create function last_day(timestamp) returns date immutable
return (date_trunc('month', $1) + interval '1 month - 1 day')::date;

-- The last day of a month goes to the last day of the other.
create function add_months(timestamp, bigint) returns timestamp immutable
return case
    when $1::date = last_day($1) then last_day($1 + $2 * interval '1 month') + $1::time
    else $1 + $2 * interval '1 month'
end;

create function months_between(timestamp, timestamp) returns float8 immutable
return date_diff('month', $2, $1) + case
    when $1::date = last_day($1) and $2::date = last_day($2) then 0
    else (date_part('day', $1) - date_part('day', $2)) / 31
end;

create function convert_timezone(text, text, timestamp) returns timestamp immutable
return $3 at time zone $1 at time zone $2;
create function convert_timezone(text, text, timestamptz) returns timestamp immutable
return $3 at time zone 'UTC' at time zone $1 at time zone $2;
create function convert_timezone(text, timestamptz) returns timestamp immutable
return $2 at time zone $1;

-- Text

create function len(text) returns int immutable return length($1);
create function charindex(text, text) returns int immutable return strpos($2, $1);
create function replicate(text, int) returns text immutable return repeat($1, $2);
create function sha2(text, int) returns text stable
return encode(case $2
    when 224 then sha224(convert_to($1, 'UTF8'))
    when 384 then sha384(convert_to($1, 'UTF8'))
    when 512 then sha512(convert_to($1, 'UTF8'))
    else sha256(convert_to($1, 'UTF8'))
end, 'hex');
create operator + (leftarg = text, rightarg = text, function = textcat);

-- Redshift replaces every match, and finds '' where there is none.
alter function regexp_replace(text, text, text) rename to weirline_replace_first;
create function regexp_replace(text, text, text default '') returns text immutable
return regexp_replace($1, $2, $3, 1, 0);
alter function regexp_substr(text, text) rename to weirline_match_or_null;
create function regexp_substr(text, text) returns text immutable strict
return coalesce(regexp_substr($1, $2, 1), '');

-- Numbers

create function round(float8, int) returns float8 immutable return round($1::text::numeric, $2);
create function round(bigint, int) returns bigint immutable return round($1::numeric, $2);
create function trunc(float8, int) returns float8 immutable return trunc($1::text::numeric, $2);

-- Aggregates

-- The average of integers is an integer.
alter aggregate avg(smallint) rename to weirline_exact_avg;
alter aggregate avg(int) rename to weirline_exact_avg;
alter aggregate avg(bigint) rename to weirline_exact_avg;
create function weirline_count_in(numeric[], bigint) returns numeric[] immutable strict
return array[$1[1] + $2, $1[2] + 1];
create function weirline_count_in(numeric[], int) returns numeric[] immutable strict
return array[$1[1] + $2, $1[2] + 1];
create function weirline_count_in(numeric[], smallint) returns numeric[] immutable strict
return array[$1[1] + $2, $1[2] + 1];
create function weirline_whole_mean(numeric[]) returns bigint immutable
return div($1[1], nullif($1[2], 0));

create function weirline_middle(anyarray) returns anyelement immutable language sql as $$
    select (percentile_disc(0.5) within group (order by item)
        + percentile_disc(0.5) within group (order by item desc)) / 2
    from unnest($1) as item
$$;

do $$
declare kind text;
begin
    foreach kind in array array['smallint', 'int', 'bigint'] loop
        execute format($sql$create aggregate avg(%s) (sfunc = weirline_count_in, stype = numeric[],
            initcond = '{0, 0}', finalfunc = weirline_whole_mean)$sql$, kind);
    end loop;
    foreach kind in array array['float8', 'numeric'] loop
        execute format($sql$create aggregate median(%1$s) (sfunc = array_append, stype = %1$s[],
            initcond = '{}', finalfunc = weirline_middle)$sql$, kind);
    end loop;
end $$;

-- A strict transition function never sees a null.
create function weirline_former(anyelement, anyelement) returns anyelement immutable strict
language sql as 'select $1';
create function weirline_latter(anyelement, anyelement) returns anyelement immutable strict
language sql as 'select $2';
create aggregate weirline_first_known(anyelement) (sfunc = weirline_former, stype = anyelement);
create aggregate weirline_last_known(anyelement) (sfunc = weirline_latter, stype = anyelement);

create function weirline_join_distinct(text[], text) returns text immutable
return (
    select string_agg(item, $2 order by place)
    from (
        select item, min(place) as place
        from unnest($1) with ordinality as items (item, place) group by item
    ) as firsts
);

do $$
begin
    if current_setting('server_version_num')::int < 160000 then
        create aggregate any_value(anyelement) (sfunc = weirline_former, stype = anyelement);
    end if;
end $$;

-- SUPER is JSONB under Redshift's name and type id, which drivers look up in a table of their own.

create type super;
update pg_type set oid = 4000 where typname = 'super';
create function super_in(cstring) returns super immutable strict language internal as 'jsonb_in';
create function super_out(super) returns cstring immutable strict language internal as 'jsonb_out';
create type super (input = super_in, output = super_out, like = jsonb);
create cast (super as jsonb) without function as implicit;
create cast (jsonb as super) without function as assignment;

create function json_parse(text) returns super immutable return $1::jsonb::super;
-- In quotes, because PostgreSQL 17 makes the name a keyword.
create function "json_serialize"(super) returns text immutable
return regexp_replace($1::text, '("(?:[^"\\]|\\.)*")| ', '\1', 'g');
create function get_array_length(super) returns int immutable
return case when jsonb_typeof($1) = 'array' then jsonb_array_length($1) end;

create function is_valid_json(text) returns boolean immutable strict language plpgsql as $$
begin
    return json_typeof($1::json) is not null;
exception when invalid_text_representation then
    return false;
end $$;
create function json_extract_path_text(text, variadic text[]) returns text immutable strict
return coalesce($1::json #>> $2, '');
create function json_extract_array_element_text(text, int) returns text immutable
return $1::json ->> $2;
create function json_array_length(text) returns int immutable return json_array_length($1::json);
