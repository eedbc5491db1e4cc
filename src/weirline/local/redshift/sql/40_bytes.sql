-- VARBYTE, and hashes.

create function len(bytea) returns int immutable return length($1);
create function to_hex(bytea) returns text immutable return encode($1, 'hex');
create function from_hex(text) returns bytea immutable
return decode(repeat('0', length($1) % 2) || $1, 'hex');
create function getbit(bytea, int) returns int immutable
return get_byte($1, length($1) - 1 - $2 / 8) >> $2 % 8 & 1;

create function from_varbyte(bytea, text) returns text stable strict
return case replace(lower($2), '-', '')
    when 'utf8' then convert_from($1, 'UTF8')
    when 'binary' then ('x' || to_hex($1))::varbit::text
    else replace(encode($1, $2), E'\n', '')
end;
create function to_varbyte(text, text) returns bytea stable strict
return case replace(lower($2), '-', '')
    when 'utf8' then convert_to($1, 'UTF8')
    when 'binary' then substr(varbit_send((repeat('0', 7 - (length($1) + 7) % 8) || $1)::varbit), 5)
    when 'hex' then from_hex($1)
    else decode($1, $2)
end;

create function weirline_utf8(text) returns bytea stable return convert_to($1, 'UTF8');
create function weirline_utf8(bytea) returns text stable return convert_from($1, 'UTF8');
create cast (text as bytea) with function weirline_utf8(text);
create cast (varchar as bytea) with function weirline_utf8(text);
create cast (bytea as text) with function weirline_utf8(bytea);
create cast (bytea as varchar) with function weirline_utf8(bytea);

-- Redshift's own numbers are not published. These are as good for telling values apart.
create function checksum(text) returns int immutable parallel safe return hashtext($1);
create function checksum(numeric) returns int immutable parallel safe return hashtext($1::text);

create function sha2(text, int) returns text stable
return encode(case $2
    when 224 then sha224($1::bytea)
    when 384 then sha384($1::bytea)
    when 512 then sha512($1::bytea)
    else sha256($1::bytea)
end, 'hex');

-- PostgreSQL has SHA-1 only in an extension, which not every build carries. This follows RFC 3174.
create function sha1(text) returns text immutable strict parallel safe language plpgsql as $$
declare
    mask constant bigint := 4294967295;
    bytes bytea := $1::bytea;
    state bigint[] := '{1732584193, 4023233417, 2562383102, 271733878, 3285377520}';
    words bigint[];
    a bigint; b bigint; c bigint; d bigint; e bigint; mixed bigint;
begin
    bytes := bytes || '\x80'::bytea || decode(repeat('00', 63 - (length(bytes) + 8) % 64), 'hex')
        || int8send(8 * length(bytes)::bigint);
    for block in 0..length(bytes) - 1 by 64 loop
        a := state[1]; b := state[2]; c := state[3]; d := state[4]; e := state[5];
        for i in 0..79 loop
            if i < 16 then
                words[i] := ('x' || to_hex(substr(bytes, block + 4 * i + 1, 4)))::bit(32)::bigint;
            else
                mixed := words[i - 3] # words[i - 8] # words[i - 14] # words[i - 16];
                words[i] := (mixed << 1 | (mixed >> 31)) & mask;
            end if;
            mixed := ((a << 5 | (a >> 27)) + e + words[i] + case i / 20
                when 0 then (b & c | (~b & d)) + 1518500249
                when 1 then (b # c # d) + 1859775393
                when 2 then (b & c | (b & d) | (c & d)) + 2400959708
                else (b # c # d) + 3395469782
            end) & mask;
            e := d; d := c; c := (b << 30 | (b >> 2)) & mask; b := a; a := mixed;
        end loop;
        state := array[(state[1] + a) & mask, (state[2] + b) & mask, (state[3] + c) & mask,
            (state[4] + d) & mask, (state[5] + e) & mask];
    end loop;
    return (select string_agg(lpad(to_hex(word), 8, '0'), '') from unnest(state) as word);
end $$;
create function sha(text) returns text immutable return sha1($1);
create function func_sha1(text) returns text immutable return sha1($1);

-- CRC-32C, which is not the CRC32 that PostgreSQL 18 has for bytes.
create function crc32(text) returns text immutable strict parallel safe language plpgsql as $$
declare
    bytes bytea := $1::bytea;
    rest bigint := 4294967295;
begin
    for place in 0..length(bytes) - 1 loop
        rest := rest # get_byte(bytes, place);
        for step in 1..8 loop
            rest := (rest >> 1) # ((rest & 1) * 2197175160);
        end loop;
    end loop;
    return lpad(to_hex(rest # 4294967295), 8, '0');
end $$;

-- FNV-1a. The 64 bits are kept in two halves, since a BIGINT does not wrap round.
create function weirline_fnv(bytes bytea, seed bigint, backwards boolean) returns bigint
immutable strict parallel safe language plpgsql as $$
declare
    mask constant bigint := 4294967295;
    high bigint := seed >> 32 & mask;
    low bigint := seed & mask;
begin
    for place in 1..length(bytes) loop
        low := low # get_byte(bytes, case when backwards then length(bytes) - place else place - 1 end);
        high := (high * 435 + (low << 8) + (low * 435 >> 32)) & mask;
        low := low * 435 & mask;
    end loop;
    return high << 32 | low;
end $$;

do $$
declare
    kind text;
    bytes text;
begin
    for kind, bytes in values ('text', '$1::bytea'), ('smallint', 'int2send($1)'),
        ('int', 'int4send($1)'), ('bigint', 'int8send($1)')
    loop
        execute format('create function fnv_hash(%s, bigint default -3750763034362895579)
            returns bigint stable return weirline_fnv(%s, $2, %L)', kind, bytes, kind <> 'text');
    end loop;
    -- Redshift hashes the bytes that it stores, which its guide does not give for these.
    foreach kind in array '{numeric,real,float8,boolean,date,time,timetz,timestamp,timestamptz}'::text[] loop
        execute format('create function fnv_hash(%s, bigint default 0) returns bigint
            return weirline_not_served(%L)::bigint', kind, 'fnv_hash of the type ' || kind);
    end loop;
end $$;
