select
    payment_id,
    order_id,
    paid_on,
    method,
    amount
from {{ source('files', 'payments') }}
