BEGIN TRANSACTION;
CREATE TABLE events (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (run, position)
);
INSERT INTO "events" VALUES(1,0,'{"text": "What is tea?", "mode": "text", "type": "question"}');
INSERT INTO "events" VALUES(1,1,'{"messages": [{"role": "system", "content": "Use these: Action: page: <query>\n  Read."}, {"role": "user", "content": "Question: What is tea?"}], "reused": 0, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(1,2,'{"text": "Thought: Read.\nAction: page: Tea", "finish_reason": "stop", "usage": {"prompt_tokens": 0, "completion_tokens": 0, "cached_tokens": 0, "estimated": false}, "seconds": 0.0, "model": "scripted", "endpoint": "", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "\nObservation: x", "matched": [[15, 32]], "type": "reply"}');
INSERT INTO "events" VALUES(1,3,'{"text": "Read.", "type": "thought"}');
INSERT INTO "events" VALUES(1,4,'{"tool": "page", "arguments": {"query": "Tea"}, "id": "", "problem": "", "type": "action"}');
INSERT INTO "events" VALUES(1,5,'{"text": "Tea is a drink.", "tool": "page", "error": null, "sources": [{"title": "Tea", "url": "https://wiki.example/Tea", "credit": "credit"}], "seconds": 0.0001, "edited": false, "type": "observation"}');
INSERT INTO "events" VALUES(1,6,'{"messages": [{"role": "assistant", "content": "Thought: Read.\nAction: page: Tea\nPAUSE"}, {"role": "user", "content": "Observation: Tea is a drink.\n\nQuestion: What is tea?"}], "reused": 2, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(1,7,'{"text": "Answer: A drink.", "finish_reason": "stop", "usage": {"prompt_tokens": 0, "completion_tokens": 0, "cached_tokens": 0, "estimated": false}, "seconds": 0.0, "model": "scripted", "endpoint": "", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "", "matched": [[0, 7]], "type": "reply"}');
INSERT INTO "events" VALUES(1,8,'{"status": "answered", "answer": "A drink.", "reason": "", "salvaged": false, "seconds": 0.0176, "type": "finish"}');
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started REAL NOT NULL,
    question TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'interrupted'
);
INSERT INTO "runs" VALUES(1,1.79889327483276438707e+09,'What is tea?','answered');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',1);
COMMIT;
PRAGMA user_version = 1;
