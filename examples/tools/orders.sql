CREATE TABLE returns (id TEXT PRIMARY KEY, price TEXT);
INSERT INTO returns VALUES ('A-16', '12.50'), ('A-17', '40.00');
