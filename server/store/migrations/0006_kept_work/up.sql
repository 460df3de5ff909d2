-- Set on the first part of an upload that the task's state names and its columns do not, such as an earlier round's.
ALTER TABLE upload_parts ADD COLUMN is_kept boolean NOT NULL DEFAULT false;
