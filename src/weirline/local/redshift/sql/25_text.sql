-- Redshift's functions of text.

create function len(text) returns int immutable return length($1);
create function charindex(text, text) returns int immutable return strpos($2, $1);
create function octetindex(text, text) returns int stable
return position(convert_to($1, 'UTF8') in convert_to($2, 'UTF8'));
create function replicate(text, int) returns text immutable return repeat($1, $2);

-- With numbers cast to text unasked, these would tie, or take a length for a pattern.
alter function quote_literal(anyelement) rename to weirline_quote_literal;
alter function quote_nullable(anyelement) rename to weirline_quote_nullable;
alter function "substring"(text, text, text) rename to weirline_similar_part;
alter function "substring"(text, text) rename to weirline_matching_part;
create function "substring"(text, varchar) returns text immutable
return weirline_matching_part($1, $2);

-- A length or a position may be any number. DOUBLE is the type that PostgreSQL tries first.
do $$
declare shape text;
begin
    foreach shape in array array['"left"($1, $2::int)', '"right"($1, $2::int)',
        'repeat($1, $2::int)', 'lpad($1, $2::int)', 'rpad($1, $2::int)', 'lpad($1, $2::int, $3)',
        'rpad($1, $2::int, $3)', '"substring"($1, $2::int)', '"substring"($1, $2::int, $3::int)',
        'substr($1, $2::int)', 'substr($1, $2::int, $3::int)', 'split_part($1, $2, $3::int)',
        'chr($1::int)']
    loop
        execute format('create function %s returns text immutable parallel safe return %s',
            regexp_replace(regexp_replace(shape, '\$\d::int', 'float8', 'g'), '\$\d', 'text', 'g'),
            shape);
    end loop;
end $$;

create function soundex(text) returns text immutable strict
return (
    select case when letters = '' then '' else left(letters, 1) || rpad(replace(substr(
        -- H and W do not part two equal sounds, and a vowel does.
        regexp_replace(translate(left(letters, 1) || translate(substr(letters, 2), 'HW', ''),
            'ABCDEFGHIJKLMNOPQRSTUVWXYZ', '01230120022455012623010202'), '(.)\1+', '\1', 'g'),
        2), '0', ''), 3, '0') end
    from upper(regexp_replace($1, '[^A-Za-z]', '', 'g')) as letters
);
create function difference(text, text) returns int immutable strict
return (
    select case when a = '' and b = '' then 1 else (
        select count(*) from generate_series(1, 4) as place
        where substr(a, place, 1) = substr(b, place, 1)
    ) end
    from soundex($1) as a, soundex($2) as b
);

create function strtol(written text, base int) returns bigint
immutable strict parallel safe language plpgsql as $$
declare
    digits text := lower(ltrim(written, E' \t\r\n'));
    sign int := case left(digits, 1) when '-' then -1 else 1 end;
    digit int;
    total bigint := 0;
begin
    if base not between 2 and 36 then
        raise invalid_parameter_value using message = 'The base of strtol must be from 2 to 36';
    end if;
    digits := substr(digits, 1 + (left(digits, 1) in ('+', '-'))::int);
    digits := substr(digits, 1 + 2 * (base = 16 and left(digits, 2) = '0x')::int);
    if base = 16 and length(digits) < 16 and ltrim(digits, '0123456789abcdef') = '' then
        return sign * ('x' || lpad(digits, 16, '0'))::bit(64)::bigint;
    end if;
    for place in 1..length(digits) loop
        digit := strpos(left('0123456789abcdefghijklmnopqrstuvwxyz', base), substr(digits, place, 1));
        if digit = 0 then
            raise invalid_text_representation
            using message = format('The input %s is not valid to be converted to base %s', written, base);
        end if;
        total := total * base + sign * (digit - 1);
    end loop;
    return total;
end $$;

-- Regular expressions. Redshift replaces every match, and finds '' where there is none.

do $$
declare own regprocedure;
begin
    for own in
        select oid from pg_proc
        where proname in ('regexp_count', 'regexp_instr', 'regexp_substr', 'regexp_replace')
            and pronamespace = 'pg_catalog'::regnamespace
            and oid <> 'regexp_replace(text, text, text, text)'::regprocedure
    loop
        execute format('alter function %s rename to weirline_%s', own, split_part(own::text, '(', 1));
    end loop;
end $$;

-- A word's edge is \b there and \y here.
create function weirline_pattern(text) returns text immutable
return replace(replace(replace(replace($1, '\\', chr(1)), '\b', '\y'), '\B', '\Y'), chr(1), '\\');
-- PostgreSQL's patterns already have what 'p' asks for, and 'e' is an argument of its own.
create function weirline_flags(text) returns text immutable return translate($1, 'pe', '');

create function regexp_count(text, text, int default 1, text default '') returns int immutable
return weirline_regexp_count($1, weirline_pattern($2), greatest($3, 1), weirline_flags($4));

create function regexp_instr(text, text, int default 1, int default 1, int default 0, text default '')
returns int immutable
return case when $4 < 1 then 0 else weirline_regexp_instr($1, weirline_pattern($2), greatest($3, 1),
    $4, ($5 <> 0)::int, weirline_flags($6), ($6 ~ 'e')::int) end;

create function regexp_substr(text, text, int default 1, int default 1, text default '')
returns text immutable strict
return case when $4 > 0 then coalesce(weirline_regexp_substr($1, weirline_pattern($2),
    greatest($3, 1), $4, weirline_flags($5), ($5 ~ 'e')::int), '') end;

create function regexp_replace(text, text, text, int, text) returns text immutable
return weirline_regexp_replace($1, weirline_pattern($2), regexp_replace($3, '\$([1-9])', '\\\1', 'g'),
    greatest($4, 1), 0, weirline_flags($5));
create function regexp_replace(text, text, text default '', int default 1) returns text immutable
return regexp_replace($1, $2, $3, $4, '');
