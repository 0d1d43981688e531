BEGIN TRANSACTION;
CREATE TABLE events (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    event TEXT NOT NULL,
    PRIMARY KEY (run, position)
);
INSERT INTO "events" VALUES(1,0,'{"text": "My sum?", "mode": "text", "type": "question"}');
INSERT INTO "events" VALUES(1,1,'{"messages": [{"role": "system", "content": "Use these: Action: calculate: <expression>\n  Do exact arithmetic: one expression, or named steps, one on each line."}, {"role": "user", "content": "Question: My sum?"}], "reused": 0, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(1,2,'{"text": "Thought: I need a tool.\nAction: calculate: {\"expression\": \"6 * 7\"}\nPAUSE", "finish_reason": "stop", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.9219, "model": "m", "endpoint": "http://127.0.0.1:34329/v1", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "", "matched": [[24, 66]], "type": "reply"}');
INSERT INTO "events" VALUES(1,3,'{"text": "I need a tool.", "type": "thought"}');
INSERT INTO "events" VALUES(1,4,'{"tool": "calculate", "arguments": {"expression": "6 * 7"}, "id": "", "problem": "", "type": "action"}');
INSERT INTO "events" VALUES(1,5,'{"text": "42", "tool": "calculate", "error": null, "sources": [], "seconds": 0.0039, "edited": false, "type": "observation"}');
INSERT INTO "events" VALUES(1,6,'{"messages": [{"role": "assistant", "content": "Thought: I need a tool.\nAction: calculate: {\"expression\": \"6 * 7\"}\nPAUSE"}, {"role": "user", "content": "Observation: 42"}], "reused": 2, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(1,7,'{"text": "Answer: It is 42.", "finish_reason": "stop", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.0061, "model": "m", "endpoint": "http://127.0.0.1:34329/v1", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "", "matched": [[0, 7]], "type": "reply"}');
INSERT INTO "events" VALUES(1,8,'{"status": "answered", "answer": "It is 42.", "reason": "", "salvaged": false, "seconds": 1.0785, "type": "finish"}');
INSERT INTO "events" VALUES(2,0,'{"text": "Twice that?", "mode": "text", "type": "question"}');
INSERT INTO "events" VALUES(2,1,'{"messages": [{"role": "system", "content": "Use these: Action: calculate: <expression>\n  Do exact arithmetic: one expression, or named steps, one on each line."}, {"role": "user", "content": "Question: My sum?"}, {"role": "assistant", "content": "Thought: I need a tool.\nAction: calculate: {\"expression\": \"6 * 7\"}\nPAUSE"}, {"role": "user", "content": "Observation: 42"}, {"role": "assistant", "content": "Answer: It is 42."}, {"role": "user", "content": "Question: Twice that?"}], "reused": 0, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(2,2,'{"text": "Thought: I need a tool.\nAction: calculate: {\"expression\": \"42 * 2\"}\nPAUSE", "finish_reason": "stop", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.0019, "model": "m", "endpoint": "http://127.0.0.1:34329/v1", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "", "matched": [[24, 67]], "type": "reply"}');
INSERT INTO "events" VALUES(2,3,'{"text": "I need a tool.", "type": "thought"}');
INSERT INTO "events" VALUES(2,4,'{"tool": "calculate", "arguments": {"expression": "42 * 2"}, "id": "", "problem": "", "type": "action"}');
INSERT INTO "events" VALUES(2,5,'{"text": "84", "tool": "calculate", "error": null, "sources": [], "seconds": 0.0004, "edited": false, "type": "observation"}');
INSERT INTO "events" VALUES(2,6,'{"messages": [{"role": "assistant", "content": "Thought: I need a tool.\nAction: calculate: {\"expression\": \"42 * 2\"}\nPAUSE"}, {"role": "user", "content": "Observation: 84"}], "reused": 6, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(2,7,'{"text": "Answer: It is 84.", "finish_reason": "stop", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.0016, "model": "m", "endpoint": "http://127.0.0.1:34329/v1", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "", "matched": [[0, 7]], "type": "reply"}');
INSERT INTO "events" VALUES(2,8,'{"status": "answered", "answer": "It is 84.", "reason": "", "salvaged": false, "seconds": 0.1161, "type": "finish"}');
INSERT INTO "events" VALUES(3,0,'{"text": "My sum?", "mode": "native", "type": "question"}');
INSERT INTO "events" VALUES(3,1,'{"messages": [{"role": "system", "content": "Use these: Action: calculate: <expression>\n  Do exact arithmetic: one expression, or named steps, one on each line."}, {"role": "user", "content": "My sum?"}], "reused": 0, "preamble": 1, "tools": [{"type": "function", "function": {"name": "calculate", "description": "Do exact arithmetic: one expression, or named steps, one on each line.", "parameters": {"additionalProperties": false, "properties": {"expression": {"type": "string"}}, "required": ["expression"], "type": "object"}}}], "type": "sent"}');
INSERT INTO "events" VALUES(3,2,'{"text": "", "finish_reason": "tool_calls", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.0012, "model": "m", "endpoint": "http://127.0.0.1:44411/v1", "reasoning": "", "tool_calls": [{"id": "call2_0", "type": "function", "function": {"name": "calculate", "arguments": "{\"expression\": \"6 * 7\"}"}}], "rate_limits": {}, "discarded": "", "matched": [], "type": "reply"}');
INSERT INTO "events" VALUES(3,3,'{"tool": "calculate", "arguments": {"expression": "6 * 7"}, "id": "call2_0", "problem": "", "type": "action"}');
INSERT INTO "events" VALUES(3,4,'{"text": "42", "tool": "calculate", "error": null, "sources": [], "seconds": 0.0003, "edited": false, "type": "observation"}');
INSERT INTO "events" VALUES(3,5,'{"messages": [{"role": "assistant", "content": null, "tool_calls": [{"id": "call2_0", "type": "function", "function": {"name": "calculate", "arguments": "{\"expression\": \"6 * 7\"}"}}]}, {"role": "tool", "tool_call_id": "call2_0", "content": "42"}], "reused": 2, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(3,6,'{"text": "It is 42.", "finish_reason": "stop", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.0015, "model": "m", "endpoint": "http://127.0.0.1:44411/v1", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "", "matched": [], "type": "reply"}');
INSERT INTO "events" VALUES(3,7,'{"status": "answered", "answer": "It is 42.", "reason": "", "salvaged": false, "seconds": 0.1298, "type": "finish"}');
INSERT INTO "events" VALUES(4,0,'{"text": "Twice that?", "mode": "native", "type": "question"}');
INSERT INTO "events" VALUES(4,1,'{"messages": [{"role": "system", "content": "Use these: Action: calculate: <expression>\n  Do exact arithmetic: one expression, or named steps, one on each line."}, {"role": "user", "content": "My sum?"}, {"role": "assistant", "content": null, "tool_calls": [{"id": "call2_0", "type": "function", "function": {"name": "calculate", "arguments": "{\"expression\": \"6 * 7\"}"}}]}, {"role": "tool", "tool_call_id": "call2_0", "content": "42"}, {"role": "assistant", "content": "It is 42."}, {"role": "user", "content": "Twice that?"}], "reused": 0, "preamble": 1, "tools": [{"type": "function", "function": {"name": "calculate", "description": "Do exact arithmetic: one expression, or named steps, one on each line.", "parameters": {"additionalProperties": false, "properties": {"expression": {"type": "string"}}, "required": ["expression"], "type": "object"}}}], "type": "sent"}');
INSERT INTO "events" VALUES(4,2,'{"text": "", "finish_reason": "tool_calls", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.0029, "model": "m", "endpoint": "http://127.0.0.1:44411/v1", "reasoning": "", "tool_calls": [{"id": "call6_0", "type": "function", "function": {"name": "calculate", "arguments": "{\"expression\": \"42 * 2\"}"}}], "rate_limits": {}, "discarded": "", "matched": [], "type": "reply"}');
INSERT INTO "events" VALUES(4,3,'{"tool": "calculate", "arguments": {"expression": "42 * 2"}, "id": "call6_0", "problem": "", "type": "action"}');
INSERT INTO "events" VALUES(4,4,'{"text": "84", "tool": "calculate", "error": null, "sources": [], "seconds": 0.0003, "edited": false, "type": "observation"}');
INSERT INTO "events" VALUES(4,5,'{"messages": [{"role": "assistant", "content": null, "tool_calls": [{"id": "call6_0", "type": "function", "function": {"name": "calculate", "arguments": "{\"expression\": \"42 * 2\"}"}}]}, {"role": "tool", "tool_call_id": "call6_0", "content": "84"}], "reused": 6, "preamble": 1, "tools": [], "type": "sent"}');
INSERT INTO "events" VALUES(4,6,'{"text": "It is 84.", "finish_reason": "stop", "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cached_tokens": 0, "estimated": false}, "seconds": 0.0026, "model": "m", "endpoint": "http://127.0.0.1:44411/v1", "reasoning": "", "tool_calls": [], "rate_limits": {}, "discarded": "", "matched": [], "type": "reply"}');
INSERT INTO "events" VALUES(4,7,'{"status": "answered", "answer": "It is 84.", "reason": "", "salvaged": false, "seconds": 0.1158, "type": "finish"}');
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started REAL NOT NULL,
    question TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'interrupted'
);
INSERT INTO "runs" VALUES(1,1.79906231823682641983e+09,'My sum?','answered');
INSERT INTO "runs" VALUES(2,1.79906231933937788012e+09,'Twice that?','answered');
INSERT INTO "runs" VALUES(3,1.79906231947556161879e+09,'My sum?','answered');
INSERT INTO "runs" VALUES(4,1.79906231961917781824e+09,'Twice that?','answered');
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('runs',4);
COMMIT;
PRAGMA user_version = 1;
