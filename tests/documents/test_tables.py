import pytest

from react_agent.documents import tables
from react_agent.documents.tables import build_query_tool, describe_tables
from react_agent.errors import ToolError
from react_agent.readers.tables import read_delimited

ROWS = (f"2026-03-{i % 28 + 1:02},{('Paid', 'Overdue')[i % 2]},N{i},$0.10\n" for i in range(200))
BILLS = read_delimited("My Bills.csv", "Due,Status,Ref,Fee\n" + "".join(ROWS), True)


@pytest.fixture(scope="module")
def query_table():
    return build_query_tool(BILLS)


def test_large_table_is_described_by_schema_and_three_rows():
    assert describe_tables(BILLS).splitlines() == [
        "Table my_bills, 200 rows: due DATE (2026-03-01 to 2026-03-28), "
        "status TEXT ('Overdue', 'Paid'), ref TEXT, fee DECIMAL in $",
        "First rows:",
        "due | status | ref | fee",
        "2026-03-01 | Paid | N0 | 0.10",
        "2026-03-02 | Overdue | N1 | 0.10",
        "2026-03-03 | Paid | N2 | 0.10",
    ]


def test_small_tables_are_whole_and_get_distinct_names():
    both = [t for n in "12" for t in read_delimited("a.csv", f"k,v\nx,{n}\n", True)]
    assert describe_tables(both).endswith("a_2, 1 rows: k TEXT, v BIGINT\nAll rows:\nk | v\nx | 2")
    assert build_query_tool(both)("SELECT a.v + a_2.v AS n FROM a JOIN a_2 USING (k)") == "n\n3"


def test_sum_is_exact_and_ignores_case(query_table):
    assert query_table("SELECT SUM(fee) s FROM my_bills WHERE status = 'overdue';") == "s\n10.00"


@pytest.mark.parametrize("selection", ["*", "SUM(fee)", "COUNT(*)"])
def test_empty_result_lists_the_real_values(query_table, selection):
    assert "'Overdue'" in query_table(f"SELECT {selection} FROM my_bills WHERE status = 'late'")


@pytest.mark.parametrize("sql", ["SELECT cost FROM my_bills", "FROM bills", "SELEC", "FROM sql"])
def test_error_names_the_tables_and_columns(query_table, sql):
    with pytest.raises(ToolError, match="my_bills, 200 rows: due DATE, status TEXT, ref TEXT"):
        query_table(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM my_bills",
        "SELECT 1; DROP TABLE my_bills",
        "SET enable_external_access = true",
        "COPY my_bills TO '{path}'",
        "SELECT * FROM '{path}'",
        "SELECT * FROM read_text('{path}')",
        "SELECT * FROM glob('{path}')",
        "LOAD '{path}'",
        "SELECT * FROM query('DELETE FROM my_bills')",
        "",
    ],
)
def test_only_the_tables_can_be_read(query_table, tmp_path, sql):
    (path := tmp_path / "other.csv").write_text("a\n1\n")
    with pytest.raises(ToolError):
        query_table(sql.format(path=path))
    assert path.read_text() == "a\n1\n"
    assert query_table("SELECT COUNT(*) n FROM my_bills") == "n\n200"


def test_output_is_limited(query_table):
    assert "first 50 rows" in query_table("SELECT * FROM range(1000000000)")
    assert len(query_table("SELECT repeat('x', 100000) FROM my_bills")) < 3300


def test_slow_query_is_interrupted(query_table, monkeypatch):
    monkeypatch.setattr(tables, "QUERY_TIMEOUT", 0.1)
    with pytest.raises(ToolError, match="timeout"):
        query_table("SELECT SUM(hash(range)) FROM range(1000000000000)")


def test_table_without_rows_is_described_by_its_text():
    assert describe_tables(read_delimited("a.csv", "Draft\n", True)) == "a has only text: Draft"
