-- When the backoff that a decision reports will end: a time in RFC 3339 and UTC, or '' for none.
-- It is kept apart from the message so that the repeats of one failure have equal messages.
-- Unlike other times it is text, because the two databases share no SQL that can parse a date.
ALTER TABLE decisions ADD COLUMN next_try TEXT NOT NULL DEFAULT '';

-- Earlier versions ended the message with "; next try at " (14 characters) and the time (20 characters).
UPDATE decisions
SET next_try = SUBSTR(message, LENGTH(message) - 19),
    message  = SUBSTR(message, 1, LENGTH(message) - 34)
WHERE message LIKE '%; next try at ____-__-__T__:__:__Z';
