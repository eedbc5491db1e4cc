create table customers (id int primary key, email text, password_hash text, country text);
create table orders (id int primary key, customer_id int references customers, status text);

insert into customers values
    (1, 'one@example.com', 'x1', 'DE'),
    (2, 'two@example.com', 'x2', 'FR'),
    (3, 'three@example.com', 'x3', 'DE');
insert into orders values
    (101, 1, 'shipped'), (102, 2, 'shipped'), (103, 1, 'shipped'),
    (104, 3, 'shipped'), (105, 2, 'placed'), (106, 3, 'placed');
