"""Write prose and tables in each file format, with libraries other than the product's readers."""

import csv
from pathlib import Path


def write_docx(path, blocks):
    """Write `blocks`: a string is a paragraph, "# x" a heading, and a list of rows a table."""
    import docx

    document = docx.Document()
    for block in blocks:
        if isinstance(block, list):
            table = document.add_table(0, len(block[0]))
            for row in block:
                for cell, text in zip(table.add_row().cells, row, strict=True):
                    cell.text = text
        elif block.startswith("# "):
            document.add_heading(block[2:])
        else:
            document.add_paragraph(block)
    document.save(path)


def write_pdf(path, blocks):
    """Write `blocks` as for `write_docx`. A paragraph may contain <super> tags."""
    from reportlab.lib.styles import getSampleStyleSheet
    from reportlab.platypus import Paragraph, SimpleDocTemplate, Table

    styles = getSampleStyleSheet()
    SimpleDocTemplate(str(path)).build(
        [
            Table(block)
            if isinstance(block, list)
            else Paragraph(
                block.removeprefix("# "), styles["h2" if block[0] == "#" else "BodyText"]
            )
            for block in blocks
        ]
    )


def write_csv(path, rows, delimiter=",", encoding="utf-8"):
    with Path(path).open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(rows)


def write_xlsx(path, sheets):
    import openpyxl

    workbook = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)


def write_xls(path, rows):
    import xlwt

    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Sheet1")
    for row_index, row in enumerate(rows):
        for column_index, value in enumerate(row):
            sheet.write(row_index, column_index, value)
    workbook.save(path)


def write_ods(path, rows):
    from odf import opendocument, table, text

    sheet = table.Table(name="Sheet1")
    for values in rows:
        sheet.addElement(row := table.TableRow())
        for value in values:
            is_text = isinstance(value, str)
            attributes = (
                {"valuetype": "string"} if is_text else {"valuetype": "float", "value": value}
            )
            row.addElement(cell := table.TableCell(**attributes))
            cell.addElement(text.P(text=str(value)))
    document = opendocument.OpenDocumentSpreadsheet()
    document.spreadsheet.addElement(sheet)
    document.save(str(path))
