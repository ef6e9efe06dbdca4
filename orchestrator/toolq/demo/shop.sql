-- Every process that opens the shop runs this, so it changes nothing the second time.
BEGIN IMMEDIATE;

CREATE TABLE IF NOT EXISTS products (sku TEXT PRIMARY KEY, name TEXT);
INSERT OR IGNORE INTO products VALUES ('KET-1', 'kettle'), ('MUG-4', 'mugs');

CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, sku TEXT REFERENCES products, cents INTEGER);
INSERT OR IGNORE INTO orders VALUES ('A-1042', 'KET-1', 4995), ('A-1057', 'MUG-4', 1800);

CREATE TABLE IF NOT EXISTS parcels (order_id TEXT PRIMARY KEY REFERENCES orders, whereabouts TEXT);
INSERT OR IGNORE INTO parcels VALUES ('A-1042', 'Delivered.'), ('A-1057', 'Out for delivery in Leeds.');

CREATE TABLE IF NOT EXISTS refunds (id INTEGER PRIMARY KEY, order_id TEXT REFERENCES orders, cents INTEGER);

COMMIT;
