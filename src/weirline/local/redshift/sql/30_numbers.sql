-- Functions of numbers, with Redshift's result types.

create function round(float8, int) returns float8 immutable return round($1::text::numeric, $2);
create function round(bigint, int) returns bigint immutable return round($1::numeric, $2);
create function trunc(float8, int) returns float8 immutable return trunc($1::text::numeric, $2);
create function trunc(bigint, int) returns bigint immutable return trunc($1::numeric, $2);
create function round(int, int) returns int immutable return round($1::numeric, $2);
create function trunc(int, int) returns int immutable return trunc($1::numeric, $2);

create function round(numeric, float8) returns numeric immutable return round($1, $2::int);
create function round(float8, float8) returns float8 immutable return round($1, $2::int);
create function round(varchar, int) returns numeric stable return round($1::numeric, $2);

do $$
declare
    label text;
    kind text;
begin
    -- These give a double, whatever they are given.
    foreach label in array '{exp,ln,log,sqrt}'::text[] loop
        execute format('alter function %1$s(numeric) rename to weirline_exact_%1$s', label);
    end loop;
    foreach label in array '{power,pow}'::text[] loop
        execute format('alter function %1$s(numeric, numeric) rename to weirline_exact_%1$s', label);
    end loop;
    foreach label in array '{abs,ceil,ceiling,floor,round}'::text[] loop
        execute format('create function %1$s(varchar) returns numeric stable
            return %1$s($1::numeric)', label);
    end loop;
    -- These give the type that they are given.
    foreach label in array '{ceil,ceiling,floor,round,trunc}'::text[] loop
        foreach kind in array '{smallint,int,bigint}'::text[] loop
            execute format('create function %s(%s) returns %2$s immutable return $1', label, kind);
        end loop;
    end loop;
end $$;

-- Redshift cuts a quotient of decimals at a scale that their types set. The proxy writes `a / b`
-- as `a * row(null, scale)::weirline_scaled / b`, so it need not find where a and b begin and end.
create type weirline_scaled as (amount numeric, scale int);
create function weirline_scale(numeric, weirline_scaled) returns weirline_scaled
immutable parallel safe return row($1, ($2).scale)::weirline_scaled;
create function weirline_divide(a weirline_scaled, b numeric) returns numeric
immutable strict parallel safe language plpgsql as $$
begin
    return div(a.amount * ('1e' || a.scale)::numeric, b) * ('1e-' || a.scale)::numeric;
end $$;
create operator * (leftarg = numeric, rightarg = weirline_scaled, function = weirline_scale);
create operator / (leftarg = weirline_scaled, rightarg = numeric, function = weirline_divide);

-- The proxy reads types from the tree that PostgreSQL logs to it. The server's log can do without.
alter role all set log_min_messages = fatal;
