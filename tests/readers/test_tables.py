import csv
import datetime
import io
import json
import random
from dataclasses import asdict
from decimal import Decimal

import openpyxl
import pytest
import xlwt
from odf import opendocument
from odf import table as ods
from odf.text import P

from react_agent.errors import ReactAgentError
from react_agent.readers import load_bytes
from react_agent.readers.tables import Table, read_delimited, render_tables
from react_agent.readers.tables.workbook import read_workbook


def read_table(text):
    (table,) = read_delimited("data.csv", text, is_declared=True)
    return table


def get_values(table):
    return {column.name: list(column.values) for column in table.columns}


def sum_last_column(table):
    assert table.columns[-1].type != "TEXT"
    return sum(Decimal(value or 0) for value in table.columns[-1].values)


def save_workbook(workbook):
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("cells", "sql_type", "expected"),
    [
        ("$1,234.50|($12.00)|-$3|$ -", "DECIMAL(38,2)", "1234.50|-12.00|-3|"),
        ("1.234,5 €|12,00-|\u22123|N/A", "DECIMAL(38,2)", "1234.5|-12.00|-3|"),
        ("1\xa0234,50|7", "DECIMAL(38,2)", "1234.50|7"),
        ("CHF 1'234.50|CHF 7", "DECIMAL(38,2)", "1234.50|7"),
        ("₹1,23,456|₹7", "BIGINT", "123456|7"),
        ("$1,234|$987", "BIGINT", "1234|987"),
        ("1.234|0.125", "DECIMAL(38,3)", "1.234|0.125"),
        ("12.5%|3 %", "DECIMAL(38,1)", "12.5|3"),
        ("1.5E+03|\uff11\uff12", "BIGINT", "1500|12"),
        ("99.98999999999999|1", "DECIMAL(38,2)", "99.99|1"),
        ('="007"|="120"', "TEXT", "007|120"),
        ("4111111111111111|4111111111111112", "TEXT", "4111111111111111|4111111111111112"),
        ("+4915112345678|+4915112345679", "TEXT", "+4915112345678|+4915112345679"),
        ("1.2.10|1.3.11", "TEXT", "1.2.10|1.3.11"),
        ("NA|EU", "TEXT", "NA|EU"),
        ("01/02/2026|13/02/2026", "DATE", "2026-02-01|2026-02-13"),
        ("01/02/26|02/13/26", "DATE", "2026-01-02|2026-02-13"),
        ("01.02.2026|2026年3月4日", "DATE", "2026-02-01|2026-03-04"),
        ("Mar 5, 2026|5-Mar-26|Thu, 5 March 2026", "DATE", "2026-03-05|2026-03-05|2026-03-05"),
        (
            "2026-01-03 23:00:00 -0500|2026-01-04T01:00-0500",
            "TIMESTAMP",
            "2026-01-03 23:00:00|2026-01-04 01:00:00",
        ),
        ("3/14/2026 1:05 PM|2026-03-15", "TIMESTAMP", "2026-03-14 13:05:00|2026-03-15"),
    ],
)
def test_column_is_typed(cells, sql_type, expected):
    table = read_table("item;value\n" + "".join(f"x;{cell}\n" for cell in cells.split("|")))
    assert (table.columns[1].type, "|".join(table.columns[1].values)) == (sql_type, expected)
    assert not table.warnings


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ("1.234|2.500", "'1.234' is ambiguous: 1.234 or 1234"),
        ("1,234|2", "'1,234' is ambiguous: 1234 or 1.234"),
        ("01/02/2026|03/04/2026", "ambiguous: 2026-01-02 or 2026-02-01"),
        ("13/02/2026|02/13/2026", "mixes formats"),
        ("1.5|2,5", "mixes formats"),
        ("$5|€6", "mixes units"),
        ("5%|0.2", "mixes units"),
        ("5|7|about 9", "'about 9'"),
    ],
)
def test_ambiguous_column_stays_text_with_a_warning(cells, reason):
    table = read_table("item;value\n" + "".join(f"x;{cell}\n" for cell in cells.split("|")))
    assert (table.columns[1].type, "|".join(table.columns[1].values)) == ("TEXT", cells)
    assert reason in table.warnings[0]


def test_another_column_settles_the_convention():
    assert get_values(read_table("a;b\n1.234;2,5\n7;1\n"))["a"] == ["1234", "7"]


def test_words_among_numbers_move_to_their_own_column():
    table = read_table("name,fee\nAnn,pending\nBo,5\nCy,7\n")
    assert get_values(table)["fee"] == ["", "5", "7"]
    assert get_values(table)["fee_text"] == ["pending", "", ""]
    assert "'pending'" in table.warnings[0]


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        ("Customer,Ann\nBalance,12.50\n\nday,payee,fee\n1,x,2\n2,y,5\n", "day payee fee", 2),
        ("Name:,Ann\nBalance:,£9\nLimit:,£5\n\nday,payee,fee\n1,x,2\n2,y,5\n", "day payee fee", 2),
        (
            "Saldo;;1.000,00;EUR\nTag;Text;Soll;Art\n1;x;2,50;a\n2;y;5,00;b\n",
            "tag text soll art",
            2,
        ),
        ("Customer,Ann\n\nitem,fee\nx,2\ny,5\n", "item fee", 2),
        ("Sales, 2026\nitem;fee\nx;1,5\ny;2,5\n\nNet, unaudited\nAnn, Bo\n", "item fee", 2),
        (",a,a,Größe (€),Order,2nd\n0,1,2,3,4,5\n", "column_1 a a_2 grosse_eur order_ c_2nd", 1),
        ("# exported, unaudited\nitem,fee\nx,2\ny,5\n", "item fee", 2),
        (",fee\nx,2\ny,5\n", "column_1 fee", 2),
        (",city,country\nAnn,Oslo,NO\nBo,Rome,IT\n", "column_1 city country", 2),
        ("region,2025,2026\nx,2,3\ny,5,6\n", "region c_2025 c_2026", 2),
        ("id,name,2026\n1,x,3\n2,y,6\n", "id name c_2026", 2),
        ("Ann,1950,2001\nBo,1960,2011\n", "column_1 column_2 column_3", 2),
        ("area,Q1,,Q2,\n,n,fee,n,fee\nx,1,2,3,4\ny,5,6,7,8\n", "area q1_n q1_fee q2_n q2_fee", 2),
        ("day,item,mass\n-,-,kg\n1,x,2\n2,y,5\n", "day item mass", 2),
        ("item,mass\n,kg\nx,2\ny,5\n", "item mass", 2),
        ("item,fee\nx,2\ny,5\nz\n", "item fee", 3),
        ("item,fee\nx,2\ny,5\nSource: ledger\n", "item fee", 2),
        ("item,fee\nx,2\n\nitem,fee\ny,5\n", "item fee", 2),
        ("item,fee,note\nx,2\ny,5\nz,9,late\n", "item fee note", 3),
        ("name,fee\nAnn,\nBo,\nCy,4\n", "name fee", 3),
        ("name,a,b,c,d\nAnn,1\nBo,2\nCy,7\n", "name a b c d", 3),
        ("id,tags\n1,a;b\n2,c;d\n4,e;f\n", "id tags", 3),
        ("name,city\n\nAnn,Oslo\nBo,Rome\n", "name city", 2),
        ("name,city\r\r\nAnn,Oslo\r\r\nBo,Rome\r\r\n", "name city", 2),
        ("fee\n1,5\n2,5\n", "fee", 2),
        ("name\nAnn\nBo\n", "name", 2),
        ('item\tsize\n"Big" box\t2\npipe\t5\n', "item size", 2),
        ('item,size\n"Big" box,2\npipe,5\n', "item size", 2),
        ('item,note\nx,"a\nb"\ny,c\n', "item note", 2),
    ],
)
def test_header_and_rows_are_found(text, names, row_count):
    table = read_table(text)
    assert " ".join(get_values(table)) == names
    assert table.row_count == row_count


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("a,x,10|b,y,25|Total,,35", 35),
        ("a,x,10|b,y,25|Yhteensä,,35", 35),
        ("a,x,10|b,y,25|,,35", 35),
        ("a,x,10|b,y,25|Total,,99", 35),
        ("a,x,10|b,y,25|Total,,35|Average,,17.5", 35),
        ("Kaikki,,42|a,x,10|b,y,25|c,z,7", 42),
        ("a,x,10|a,y,25|a yht.,,35|b,x,4|b,y,9|b yht.,,13|Kaikki,,48", 48),
        ("a,x,10|a yht.,,10|b,x,4|b,y,9|b yht.,,13|c,x,1|c,y,7|c yht.,,8|Kaikki,,31", 31),
        ("a,,35|a,x,10|a,y,25|b,,13|b,x,4|b,y,9", 48),
        ("a,x,10|a Total,,10|b,x,4|b,y,9|b Total,,13|Grand Total,,23", 23),
        ("a,x,100|b,x,200|c,x,300|Q1,x,600|d,x,150|e,x,250|f,x,310|Q2,x,710", 1310),
        (
            "1.1.2026,Opening balance,90|2.1.2026,x,-5|3.1.2026,y,8|9.1.2026,Closing balance,93",
            3,
        ),
        ("a,x,900|b,y,80|c,z,350|Jumla,zote,1330", 1330),
        ("a,x,101|b,y,2500|c,z,7|Jumla,zote,2608", 2608),
        ("a,x,3.33|b,y,3.33|c,z,3.33|Jumla,,10.00", Decimal("9.99")),
    ],
)
def test_totals_are_excluded_and_reported(rows, expected):
    table = read_table("group,item,fee\n" + rows.replace("|", "\n"))
    assert sum_last_column(table) == expected
    assert table.warnings[0].startswith("Excluded as totals: row ")


@pytest.mark.parametrize(
    "rows",
    [
        "a,x,1|b,y,2|c,z,3|d,w,6|e,v,2",
        "a,x,10|b,y,20|c,z,30",
        "1,x,5|2,y,5|3,,10|4,z,7",
        "a,x,1|b,y,2|c,,3|d,w,5|e,,4|f,v,2",
        "a,x,10|b,y,20|c,z,30|d,w,60|e,v,15",
        "a,x,50|Total Wine,y,50|c,z,9",
        "2026-01-01,x,10|2026-01-02,y,25|2026-01-03,,35|2026-01-04,z,1",
        "2026-01-01,x,10|2026-01-02,y,25|2026-01-03,Total,60",
        "1,x,10|2,y,25|3,,7|4,z,9",
    ],
)
def test_data_rows_that_resemble_totals_are_kept(rows):
    assert read_table("a,b,c\n" + rows.replace("|", "\n")).row_count == rows.count("|") + 1


def test_possible_total_and_overlong_row_are_reported():
    assert "may be totals: row 4" in read_table("a,b\nx,10\ny,25\nJumla,35\n").warnings[0]
    assert "wrong column: row 3" in read_table("a,b\nx,10\ny,1,250\nz,4\n").warnings[0]


def test_net_row_is_reported():
    table = read_table("a,b\nPay,30\nTips,5\nTotal,35\nRent,12\nFood,4\nTotal,16\nNet,19\n")
    assert "may be totals: row 8" in table.warnings[1]


def test_group_labels_and_mixed_currencies_and_time_zones_are_reported():
    assert "currencies" in read_table("fee,unit\n5,USD\n7,EUR\n").warnings[0]
    assert "value above" in read_table("area,fee\nNorth,10\n,21\nSouth,4\n,9\n").warnings[0]
    table = read_table('day,fee\n"Jan 3, 2026 1:02 PM PST",5\n"Jul 3, 2026 1:02 AM PDT",7\n')
    assert get_values(table)["day"] == ["2026-01-03 13:02:00", "2026-07-03 01:02:00"]
    assert "time zones" in table.warnings[0]


def test_html_exported_as_xls_is_a_table():
    html = b"<table><td>Day<td>Item<td>Fee<tr><td rowspan=2>Mon<td>a|b<td rowspan=2>5<tr><td>c"
    (table,) = load_bytes("bank.xls", html + b"<tr><td>Tue<td>d<td>7").tables
    expected = {"day": ["Mon", "Mon", "Tue"], "item": ["a|b", "c", "d"], "fee": ["5", "", "7"]}
    assert get_values(table) == expected


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.doc", rb"{\rtf1\ansi text}", "is RTF"),
        ("a.xls", b'<?xml version="1.0"?><?mso-application progid="Excel.Sheet"?>', "as .xlsx"),
    ],
)
def test_unsupported_markup_is_refused(name, data, expected):
    with pytest.raises(ReactAgentError, match=expected):
        load_bytes(name, data)


def test_stacked_tables_are_separate():
    tables = read_delimited("d.csv", "a,b\nx,1\ny,5\n\nCosts\nc,d,e\nz,3,4\nw,5,9\n", True)
    assert [list(get_values(table)) for table in tables] == [["a", "b"], ["c", "d", "e"]]


def test_unclosed_quote_is_refused():
    with pytest.raises(ReactAgentError, match="row 2"):
        read_table('a,b\n"x,1\ny,2\n')


@pytest.mark.parametrize(
    ("text", "is_table"),
    [
        ("item,fee\nx,1\ny,2\n", True),
        ("name\tcity\tcountry\nAnn\tOslo\tNO\nBo\tRome\tIT\n", True),
        ("Dear Ann,\nThanks, all is well.\nYours, Bo\n", False),
        ("2026-01-01 10:00:00,123 INFO up\n" * 5, False),
        ('{"a": 1, "b": 2}\n' * 5, False),
        ("| a | b |\n|---|---|\n| 1 | 2 |\n| 3 | 4 |\n", False),
        ("f(a, 1, b)\nf(c, 2, d)\nf(e, 3, g)\n", False),
        ("x" * 200_000, False),
    ],
    ids=range(8),
)
def test_undeclared_text_must_clearly_be_a_table(text, is_table):
    assert bool(read_delimited("stdin", text, is_declared=False)) == is_table


@pytest.mark.parametrize("seed", range(150))
def test_saved_form_does_not_change_the_sum(seed):
    rng = random.Random(seed)
    delimiter, (group, mark) = rng.choice(",;\t|"), rng.choice([",.", ".,", " ,", ("", ".")])
    template, negative = rng.choice(["{}", "${}", "{} €"]), rng.choice(["-{}", "({})"])
    date_format = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%b %d, %Y"])

    def format_amount(amount):
        text = template.format(f"{abs(amount):,.2f}".translate({44: group, 46: mark}))
        return negative.format(text) if amount < 0 else text

    rows = [["Report, final"], []] * rng.randint(0, 1) + [["Day", "Code", "Name", "Amount"]]
    amounts, has_subtotals = [], rng.random() < 0.5
    for _ in range(rng.randint(1, 4)):
        section = [Decimal(rng.randint(-9999, 999999)) / 100 for _ in range(rng.randint(2, 9))]
        for amount in section:
            day = datetime.date(2026, rng.randint(1, 12), rng.randint(13, 28))
            name = rng.choice(["Ann", "Bo, Jr.", 'the "Ox"', "a;b", "東京", ""])
            code = f"{rng.randint(1, 99):04}"
            rows.append([day.strftime(date_format), code, name, format_amount(amount)])
            rows += [[]] * (rng.random() < 0.1)
        rows += [["Jumla", "", "", format_amount(sum(section))]] * has_subtotals
        amounts += section
    rows += [["", "", "Kaikki", format_amount(sum(amounts))]] * rng.randint(0, 1)
    rows += [[], ["Unaudited"]] * rng.randint(0, 1)
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    table = read_table(rng.choice(["", "\ufeff", f"sep={delimiter}\n"]) + buffer.getvalue())
    assert (table.row_count, sum_last_column(table)) == (len(amounts), sum(amounts))
    assert [column.type for column in table.columns[:2]] == ["DATE", "TEXT"]
    assert Table.from_dict(json.loads(json.dumps(asdict(table)))) == table


def test_arbitrary_text_gives_tables_or_a_clear_error():
    rng = random.Random(0)
    tokens = [*',,,;\t\n\n\n"-%', "1", "2", "1.234", "a", "Total", "2026-01-02", "N/A", "9e99", "²"]
    for _ in range(1500):
        text = "".join(rng.choices(tokens, k=rng.randint(0, 30)))
        try:
            tables = read_delimited("d.csv", text, is_declared=True)
        except ReactAgentError:
            continue
        assert all(len({len(column.values) for column in t.columns}) == 1 for t in tables), text


def test_xlsx_sheets_merges_and_formulas():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "Q1 Sales"
    day = datetime.date(2026, 1, 2)
    sheet.append(["Region", "Day", "Rate", "Fee"])
    sheet.append(["North", day, 1.234, 0.1 + 0.2])
    sheet.append([None, day, "#DIV/0!", None])
    sheet.append(["South", day, 2.125, "=D2*2"])
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("D2:D3")
    workbook.create_sheet("Remarks").append(["Prices exclude tax."])
    workbook.create_sheet("Private").append(["salaries"])
    workbook["Private"].sheet_state = "hidden"
    tables = read_workbook("books/2026.xlsx", save_workbook(workbook))
    assert [table.name for table in tables] == ["t_2026_q1_sales", "t_2026_remarks"]
    assert get_values(tables[0]) == {
        "region": ["North", "North", "South"],
        "day": ["2026-01-02"] * 3,
        "rate": ["1.234", "", "2.125"],
        "fee": ["0.3", "", ""],
    }
    assert any("1 formula cells" in warning for warning in tables[0].warnings)
    assert "Prices exclude tax." in render_tables(tables)


def test_xls_and_ods_merged_labels():
    legacy = xlwt.Workbook()
    sheet = legacy.add_sheet("a")
    for row, value in enumerate(["fee", 2, 5]):
        sheet.write(row, 1, value)
    sheet.write(0, 0, "area")
    sheet.write_merge(1, 2, 0, 0, "North")
    document = opendocument.OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(grid := ods.Table(name="a"))
    for values in (["area", "fee"], ["North", "2"], [None, "5"]):
        grid.addElement(row := ods.TableRow())
        for value in values:
            cell = ods.CoveredTableCell()
            if value:
                cell = ods.TableCell(valuetype="string", numberrowsspanned=1 + (value == "North"))
                cell.addElement(P(text=value))
            row.addElement(cell)
    for workbook in (legacy, document):
        (table,) = read_workbook("book", save_workbook(workbook))
        assert get_values(table) == {"area": ["North", "North"], "fee": ["2", "5"]}


def test_xlsx_codes_keep_their_format_and_hidden_cells_are_reported():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Remarks"])
    sheet = workbook.create_sheet("R&D")
    for row in (["code", "zip", "fee"], [7, 21340001, 2], [1234, 100010002, 5]):
        sheet.append([None] * 26 + row)
    for number in (2, 3):
        sheet[f"AA{number}"].number_format = "000"
        sheet[f"AB{number}"].number_format = r"00000\-0000"
    sheet.row_dimensions[3].hidden = True
    remarks, table = read_workbook("a.xlsx", save_workbook(workbook))
    expected = {"code": ["007", "1234"], "zip": ["02134-0001", "10001-0002"], "fee": ["2", "5"]}
    assert get_values(table) == expected
    assert "hidden" in table.warnings[0]
    assert not remarks.warnings


def test_ods_codes_keep_their_format_and_hidden_cells_are_reported():
    document = opendocument.OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(grid := ods.Table(name="a"))
    for text, visibility in (("code", "visible"), ("007", "visible"), ("012", "filter")):
        grid.addElement(row := ods.TableRow(visibility=visibility))
        value = (
            {"valuetype": "float", "value": int(text)}
            if text.isdigit()
            else {"valuetype": "string"}
        )
        row.addElement(cell := ods.TableCell(**value))
        cell.addElement(P(text=text))
    (table,) = read_workbook("a.ods", save_workbook(document))
    assert get_values(table) == {"code": ["007", "012"]}
    assert "hidden" in table.warnings[0]


def test_damaged_and_empty_workbooks_are_refused():
    data = save_workbook(openpyxl.Workbook())
    with pytest.raises(ReactAgentError, match="no values"):
        read_workbook("a.xlsx", data)
    with pytest.raises(ReactAgentError, match="is damaged"):
        load_bytes("a.xlsx", data[:900])
