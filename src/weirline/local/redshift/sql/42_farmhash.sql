-- farmFingerprint64. It works on unsigned numbers that wrap round, which are kept as decimals.

create function weirline_word(bytes bytea, start int, size int) returns numeric immutable
return (
    select coalesce(sum(get_byte(bytes, start + place) * trunc(256::numeric ^ place)), 0)
    from generate_series(0, size - 1) as place
);
create function weirline_wrap(numeric) returns numeric immutable return $1 % 18446744073709551616;
create function weirline_signed(numeric) returns bigint immutable
return weirline_wrap($1 + 9223372036854775808) - 9223372036854775808;
create function weirline_xor(numeric, numeric) returns numeric immutable
return weirline_wrap((weirline_signed($1) # weirline_signed($2)) + 18446744073709551616);
create function weirline_rotate(numeric, int) returns numeric immutable
return weirline_wrap(div(weirline_wrap($1), 1::bigint << $2) + $1 * (1::bigint << (64 - $2)));
create function weirline_fold(numeric) returns numeric immutable
return weirline_xor($1, div(weirline_wrap($1), 1::bigint << 47));
create function weirline_pair(u numeric, v numeric, factor numeric) returns numeric immutable
return weirline_wrap(weirline_fold(
    weirline_xor(v, weirline_fold(weirline_xor(u, v) * factor)) * factor) * factor);
create function weirline_weak_pair(bytes bytea, start int, a numeric, b numeric) returns numeric[]
immutable language plpgsql as $$
declare
    last numeric := weirline_word(bytes, start + 24, 8);
    first numeric := a + weirline_word(bytes, start, 8);
    total numeric := first + weirline_word(bytes, start + 8, 8) + weirline_word(bytes, start + 16, 8);
begin
    return array[weirline_wrap(total + last),
        weirline_wrap(weirline_rotate(b + first + last, 21) + weirline_rotate(total, 44) + first)];
end $$;

-- FarmHash's Fingerprint64, which has a way for each range of lengths.
create function farmfingerprint64(s bytea) returns bigint immutable strict language plpgsql as $$
declare
    k0 constant numeric := 14097894508562428199;
    k1 constant numeric := 13011662864482103923;
    k2 constant numeric := 11160318154034397263;
    n int := length(s);
    factor numeric := k2 + 2 * n;
    a numeric; b numeric; c numeric; d numeric; x numeric; y numeric; z numeric;
    v numeric[] := '{0, 0}';
    w numeric[] := '{0, 0}';
    at int;
    weight int := 1;
begin
    if n = 0 then
        return weirline_signed(k2);
    elsif n < 4 then
        return weirline_signed(k2 * weirline_fold(weirline_xor(
            (get_byte(s, 0) + 256 * get_byte(s, n / 2)) * k2, (n + 4 * get_byte(s, n - 1)) * k0)));
    elsif n < 8 then
        return weirline_signed(
            weirline_pair(n + 8 * weirline_word(s, 0, 4), weirline_word(s, n - 4, 4), factor));
    elsif n <= 16 then
        a := weirline_word(s, 0, 8) + k2;
        b := weirline_word(s, n - 8, 8);
        return weirline_signed(weirline_pair(
            weirline_rotate(b, 37) * factor + a, (weirline_rotate(a, 25) + b) * factor, factor));
    elsif n <= 64 then
        a := weirline_word(s, 0, 8) * case when n <= 32 then k1 else k2 end;
        b := weirline_word(s, 8, 8);
        c := weirline_word(s, n - 8, 8) * factor;
        y := weirline_rotate(a + b, 43) + weirline_rotate(c, 30) + weirline_word(s, n - 16, 8) * k2;
        z := weirline_pair(y, a + weirline_rotate(b + k2, 18) + c, factor);
        if n <= 32 then
            return weirline_signed(z);
        end if;
        b := weirline_word(s, 16, 8) * factor;
        c := weirline_word(s, 24, 8);
        d := (y + weirline_word(s, n - 32, 8)) * factor;
        return weirline_signed(weirline_pair(
            weirline_rotate(b + c, 43) + weirline_rotate(d, 30) + (z + weirline_word(s, n - 24, 8)) * factor,
            b + weirline_rotate(c + a, 18) + d, factor));
    end if;
    x := 81 * k2 + weirline_word(s, 0, 8);
    y := 81 * k1 + 113;
    z := weirline_fold(y * k2 + 113) * k2;
    factor := k1;
    for block in 0..(n - 1) / 64 loop
        at := 64 * block;
        if block = (n - 1) / 64 then  -- the last 64 bytes, which may overlap those before
            at := n - 64;
            weight := 9;
            factor := k1 + 2 * (z % 256);
            w[1] := w[1] + (n - 1) % 64;
            v[1] := v[1] + w[1];
            w[1] := w[1] + v[1];
        end if;
        a := weirline_xor(
            weirline_rotate(x + y + v[1] + weirline_word(s, at + 8, 8), 37) * factor, w[2] * weight);
        y := weirline_rotate(y + v[2] + weirline_word(s, at + 48, 8), 42) * factor
            + v[1] * weight + weirline_word(s, at + 40, 8);
        x := weirline_rotate(z + w[1], 33) * factor;
        v := weirline_weak_pair(s, at, v[2] * factor, a + w[1]);
        w := weirline_weak_pair(s, at + 32, x + w[2], y + weirline_word(s, at + 16, 8));
        z := a;
    end loop;
    return weirline_signed(weirline_pair(
        weirline_pair(v[1], w[1], factor) + weirline_fold(y) * k0 + z,
        weirline_pair(v[2], w[2], factor) + x, factor));
end $$;
create function farmfingerprint64(text) returns bigint stable return farmfingerprint64($1::bytea);
