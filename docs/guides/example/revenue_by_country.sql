select
    customers.country,
    sum(payments.amount) as revenue
from {{ ref('stg_payments') }} as payments
join {{ source('app', 'orders') }} as orders on orders.id = payments.order_id
join {{ source('app', 'customers') }} as customers on customers.id = orders.customer_id
group by customers.country
