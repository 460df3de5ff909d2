-- A removed project keeps its row, because its tasks refer to it.
ALTER TABLE projects
    ADD COLUMN is_removed boolean NOT NULL DEFAULT false,
    ADD COLUMN follows_settings boolean NOT NULL DEFAULT false;
