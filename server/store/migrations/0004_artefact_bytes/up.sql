-- A diff holds files in any encoding, so an artefact is stored as bytes.
ALTER TABLE artefacts ALTER COLUMN content TYPE bytea USING convert_to(content, 'UTF8');
