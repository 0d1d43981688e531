"""Measure agents on a file of questions."""

from react_agent.evaluation.cases import Case, Score
from react_agent.evaluation.datasets import read_questions
from react_agent.evaluation.export import write_csv, write_report
from react_agent.evaluation.log import SampleRecord, read_log, read_rows
from react_agent.evaluation.runner import Evaluation, Progress, arescore, rescore
from react_agent.evaluation.scorers import Judge, Scorer, load_scorer, rules
from react_agent.evaluation.scorers.answers import score
from react_agent.evaluation.summary import Summary, summarise

__all__ = [
    "Case",
    "Evaluation",
    "Judge",
    "Progress",
    "SampleRecord",
    "Score",
    "Scorer",
    "Summary",
    "arescore",
    "load_scorer",
    "read_log",
    "read_questions",
    "read_rows",
    "rescore",
    "rules",
    "score",
    "summarise",
    "write_csv",
    "write_report",
]
