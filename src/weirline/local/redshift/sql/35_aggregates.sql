-- Aggregate and window functions, with Redshift's result types.

-- A sum of integers is an integer, and so is their average. That of decimals keeps their scale.
alter aggregate sum(bigint) rename to weirline_exact_sum;
create aggregate sum(bigint) (sfunc = int8pl, stype = bigint, combinefunc = int8pl, parallel = safe);
alter aggregate sum(real) rename to weirline_short_sum;

create function weirline_whole_mean(bigint[]) returns bigint immutable parallel safe
return $1[2] / nullif($1[1], 0);
create function weirline_count_in(numeric[], numeric) returns numeric[] immutable strict
parallel safe language plpgsql as 'begin return array[$1[1] + 1, $1[2] + $2]; end';
create function weirline_count_in(numeric[], bigint) returns numeric[] immutable strict
parallel safe language plpgsql as 'begin return array[$1[1] + 1, $1[2] + $2]; end';
create function weirline_mean(numeric[]) returns numeric immutable parallel safe
return div($1[2] * ('1e' || scale($1[2]))::numeric, nullif($1[1], 0)) * ('1e-' || scale($1[2]))::numeric;
create function weirline_whole_mean(numeric[]) returns bigint immutable parallel safe
return div($1[2], nullif($1[1], 0));

do $$
declare
    kind text;
    step text;
    state text;
    label text;
begin
    for kind, step, state, label in values
        ('smallint', 'int2_avg_accum', 'bigint[]', 'weirline_whole_mean'),
        ('int', 'int4_avg_accum', 'bigint[]', 'weirline_whole_mean'),
        ('bigint', 'weirline_count_in', 'numeric[]', 'weirline_whole_mean'),
        ('numeric', 'weirline_count_in', 'numeric[]', 'weirline_mean')
    loop
        execute format('alter aggregate avg(%s) rename to weirline_exact_avg', kind);
        execute format($sql$create aggregate avg(%s) (sfunc = %s, stype = %s, initcond = '{0, 0}',
            finalfunc = %s, parallel = safe)$sql$, kind, step, state, label);
        -- These give a double, whatever they are given.
        foreach label in array '{stddev,stddev_pop,stddev_samp,variance,var_pop,var_samp}'::text[] loop
            execute format('alter aggregate %1$s(%2$s) rename to weirline_exact_%1$s', label, kind);
        end loop;
    end loop;
end $$;

create function weirline_add(numeric, varchar) returns numeric stable
return coalesce($1 + $2::numeric, $1, $2::numeric);
create aggregate sum(varchar) (sfunc = weirline_add, stype = numeric);

-- Percentiles, also over a window: sort the values once, and then pick from them.

create function weirline_sort(anycompatiblearray) returns anycompatiblearray immutable language sql
as 'select array_agg(item order by item) from unnest($1) as item where item is not null';
create aggregate weirline_sorted(anycompatible) (sfunc = array_append, stype = anycompatiblearray,
    initcond = '{}', finalfunc = weirline_sort);

create function weirline_fraction(numeric) returns numeric immutable strict language plpgsql as $$
begin
    if $1 not between 0 and 1 then
        raise numeric_value_out_of_range
        using message = format('percentile value %s is not between 0 and 1', $1);
    end if;
    return $1;
end $$;

create function weirline_percentile_disc(sorted anyarray, fraction numeric, descending boolean)
returns anyelement immutable language sql as $$
    select sorted[case when descending then cardinality(sorted) + 1 - place else place end]
    from greatest(ceil(weirline_fraction(fraction) * cardinality(sorted)), 1) as place
$$;

do $$
declare
    kind text;
    result text;
    between_two text;
begin
    for kind, result, between_two in values
        ('smallint', 'numeric', 'low + (high::numeric - low) * share'),
        ('int', 'numeric', 'low + (high::numeric - low) * share'),
        ('bigint', 'numeric', 'low + (high::numeric - low) * share'),
        ('numeric', 'numeric', 'low + (high - low) * share'),
        ('real', 'float8', 'low + (high::float8 - low) * share'),
        ('float8', 'float8', 'low + (high - low) * share'),
        ('date', 'date', 'low + floor((high - low) * share)::int'),
        ('timestamp', 'timestamp', 'low + (high - low) * share'),
        ('timestamptz', 'timestamptz', 'low + (high - low) * share')
    loop
        execute format($sql$
            create function weirline_percentile_cont(sorted %1$s[], fraction numeric, descending boolean)
            returns %2$s stable strict language plpgsql as $body$
            declare
                place numeric := 1 + (cardinality(sorted) - 1)
                    * abs(descending::int - weirline_fraction(fraction));
                low %1$s := sorted[floor(place)];
                high %1$s := sorted[ceil(place)];
                share numeric := place - floor(place);
            begin
                return %3$s;
            end $body$;
            create function weirline_middle(%1$s[]) returns %2$s stable
            return weirline_percentile_cont(weirline_sort($1), 0.5, false);
            create aggregate median(%1$s) (sfunc = array_append, stype = %1$s[], initcond = '{}',
                finalfunc = weirline_middle)$sql$, kind, result, between_two);
    end loop;
end $$;

-- A strict transition function never sees a null.
create function weirline_former(anyelement, anyelement) returns anyelement immutable strict
language sql as 'select $1';
create function weirline_latter(anyelement, anyelement) returns anyelement immutable strict
language sql as 'select $2';
create aggregate weirline_first_known(anyelement) (sfunc = weirline_former, stype = anyelement);
create aggregate weirline_last_known(anyelement) (sfunc = weirline_latter, stype = anyelement);
create function weirline_nth_first(anyarray, bigint) returns anyelement immutable
language sql as 'select $1[$2]';
create function weirline_nth_last(anyarray, bigint) returns anyelement immutable
language sql as 'select $1[cardinality($1) + 1 - $2]';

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
