-- What Redshift knows of a relation and PostgreSQL does not, and messages to the proxy.

-- A note is kept as a security label, which follows a rename and goes with a drop.
create function weirline_note(relation oid, kind text) returns text stable
return (
    select label from pg_seclabel
    where objoid = relation and classoid = 'pg_class'::regclass and objsubid = 0 and provider = kind
);

create function weirline_layout(relation oid) returns jsonb stable
return weirline_note(relation, 'layout')::jsonb;

create function weirline_set_note(relation oid, kind text, note text) returns void
language sql as $$
    delete from pg_seclabel
    where objoid = relation and classoid = 'pg_class'::regclass and provider = kind;
    insert into pg_seclabel values (relation, 'pg_class'::regclass, 0, kind, note)
$$;

create function weirline_must_own(relation regclass) returns void language plpgsql as $$
begin
    if not (select pg_has_role(session_user, relowner, 'usage') from pg_class where oid = relation)
    then
        raise insufficient_privilege using message = format('must be owner of %s', relation);
    end if;
end $$;

-- The proxy keeps these messages from the client. With `tag`, it renames the statement's
-- completion, or with an empty one hides it.
create function weirline_tell(kind text, content text) returns void language plpgsql as $$
begin
    raise info using message = 'weirline ' || kind, detail = content;
end $$;
