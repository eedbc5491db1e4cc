-- Functions of JSON that is kept as text.

create function weirline_compact(text) returns text immutable
return regexp_replace($1, '("(?:[^"\\]|\\.)*")|\s', '\1', 'g');

-- What a function reads when its last argument, null_if_invalid, is true.
create function weirline_json_or_null(text) returns text immutable strict language plpgsql as $$
begin
    perform $1::json;
    return $1;
exception when data_exception then
    return null;
end $$;

create function weirline_json_text(json) returns text immutable
return case when json_typeof($1) in ('object', 'array') then weirline_compact($1::text) else $1 #>> '{}' end;

create function can_json_parse(text) returns boolean immutable strict
return weirline_json_or_null($1) is not null;
create function is_valid_json(text) returns boolean immutable strict
return coalesce(json_typeof(weirline_json_or_null($1)::json) <> 'array', false);
create function is_valid_json_array(text) returns boolean immutable strict
return coalesce(json_typeof(weirline_json_or_null($1)::json) = 'array', false);

create function json_extract_path_text(text, variadic text[]) returns text immutable
return weirline_json_text($1::json #> $2);
create function json_extract_array_element_text(text, bigint) returns text immutable strict
return coalesce(case when $2 >= 0 then weirline_json_text($1::json -> $2::int) end, '');
create function json_array_length(text) returns int immutable return json_array_length($1::json);
