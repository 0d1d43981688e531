"""Forty model-written, model-labelled requests, and the files that they ask about.

Each `write_*` function writes its files to the current directory and yields (file, question,
expected). `expected` is a regular expression, a number, or a Counter whose top key is the answer.
"""

import datetime
import random
from collections import Counter
from pathlib import Path

from writers import write_csv, write_docx, write_ods, write_pdf, write_xls, write_xlsx

SUBJECTS = [
    "Notices",
    "Records",
    "Insurance",
    "Confidentiality",
    "Assignment",
    "Waiver",
    "Audits",
    "Subcontracting",
    "Access",
    "Reporting",
    "Safety",
    "Disputes",
    "Amendments",
    "Warranties",
    "Training",
    "Meetings",
    "Equipment",
    "Publicity",
]
SENTENCES = [
    "Each party shall act reasonably and in good faith in all matters that concern {subject}.",
    "Any request about {subject} must be made in writing and answered within {n} working days.",
    "The {party} shall keep accurate records of {subject} for at least {n} months.",
    "Nothing in this clause limits a right that the {party} has under the general law.",
    "A fee of £{n}0 is payable by the {party} for each additional copy of papers on {subject}.",
    "The parties shall review their arrangements for {subject} every {n} weeks.",
    "A failure by the {party} to enforce this clause is not a waiver of it.",
    "Costs that arise from {subject} are borne by the party that incurs them, unless agreed.",
]


def generate_clauses(count, parties, special_clauses):
    """Return boilerplate clauses of about 90 words, with `special_clauses` at their numbers."""
    generator, blocks = random.Random(count), []
    for number in range(1, count + 1):
        subject = generator.choice(SUBJECTS)
        text = " ".join(
            sentence.format(
                subject=subject.lower(), party=generator.choice(parties), n=generator.randint(2, 30)
            )
            for sentence in generator.sample(SENTENCES, 6)
        )
        subject, text = special_clauses.get(number, (subject, text))
        blocks += [f"# {number}. {subject}", text]
    return blocks


def generate_rows(count, names, categories, max_amount):
    """Return rows of (date, name, category, quantity, amount)."""
    generator, start = random.Random(count), datetime.date(2026, 1, 1)
    return [
        (
            start + datetime.timedelta(index * 180 // count),
            generator.choice(names),
            generator.choice(categories),
            generator.randint(1, 12),
            generator.randint(200, max_amount * 100) / 100,
        )
        for index in range(count)
    ]


def sum_by(rows, key_index, value_index=4):
    totals = Counter()
    for row in rows:
        totals[row[key_index]] += row[value_index]
    return totals


def write_log(path, special_line):
    generator = random.Random(0)
    lines = [
        f"2026-05-04 {n // 240:02}:{n // 4 % 60:02}:{n % 4 * 15:02} INFO worker-{n % 7} "
        f"finished job {1000 + n} in {generator.randint(5, 900)} ms"
        for n in range(4000)
    ]
    lines[2717] = f"2026-05-04 11:19:15 {special_line}"
    Path(path).write_text("\n".join(lines))


def format_german(amount):
    return f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))


def write_tuning_documents():
    Path("memo.txt").write_text(
        "Team outing\r\n\r\nWe meet at Café Müller at 18:30 on Thursday. Dinner costs €34 a head, "
        "and drinks are extra. Please tell Søren by Monday if you can’t come.\r\n",
        "cp1252",
    )
    yield "memo.txt", "Whom do I tell if I can't come?", "Søren"
    Path("classes.html").write_text(
        "<h1>Pool timetable</h1><table><tr><th>Day<th>Time<th>Class<tr><td rowspan=2>Monday"
        "<td>09:00<td>Lanes<tr><td>17:00<td>Diving<tr><td rowspan=2>Friday<td>10:00<td>Toddlers"
        "<tr><td>19:00<td>Water polo</table><p>A month's pass is <del>£48</del> £39."
    )
    yield "classes.html", "On which day is water polo?", "Friday"
    yield "classes.html", "What does a month's pass cost?", "39"
    rota = [["Name", "Mon", "Tue", "Wed"], ["Ann", "6", "", "4"], ["Raj", "", "", "9"]]
    write_pdf("rota.pdf", ["# Hours worked", rota, "Samples hold 10<super>5</super> cells each."])
    yield "rota.pdf", "On which day did Raj work?", "Wed"
    yield "rota.pdf", "How many cells are in a sample?", r"10\^\{?5|100,?000|10⁵"
    fees = [
        ["Service", "Standard", "Express"],
        ["Passport", "£82", "£145"],
        ["Visa", "£60", "£110"],
    ]
    write_docx("fees.docx", ["# Consular fees", "Fees are paid by card only.", fees])
    yield "fees.docx", "How much is an express visa?", "110"
    clauses = {
        47: ("Pets", "The Tenant may keep one cat, on payment of a pet deposit of £275."),
        118: ("Break clause", "Either party may end the tenancy early by giving 75 days' notice."),
    }
    write_docx("lease.docx", ["# Lease", *generate_clauses(150, ["Tenant", "Landlord"], clauses)])
    yield "lease.docx", "How big is the deposit for a cat?", "275"
    yield "lease.docx", "How much notice must I give to end the tenancy early?", "75"
    clauses = {61: ("Remote work", "An Employee may work abroad for up to 22 days a year.")}
    write_pdf("handbook.pdf", generate_clauses(120, ["Employee", "Company"], clauses))
    yield "handbook.pdf", "For how long may I work abroad?", "22"
    write_log("worker.log", "ERROR worker-3 disk quota exceeded on volume archive-b")
    yield "worker.log", "Which volume ran out of disk quota?", "archive-b"


def write_tuning_tables():
    shops = ["Aldi", "Rewe", "Bahn", "Apotheke"]
    rows = generate_rows(220, shops, ["Karte", "Bar"], 1500)
    cells = [(f"{row[0]:%d.%m.%Y}", row[1], row[2], format_german(row[4])) for row in rows]
    header = [["Kontoauszug 2026"], [], ["Datum", "Empfänger", "Art", "Betrag"]]
    write_csv("konto.csv", [*header, *cells], ";", "cp1252")
    yield "konto.csv", "How much did I spend in total?", sum_by(rows, 1).total()
    yield "konto.csv", "How much went to Rewe?", sum_by(rows, 1)["Rewe"]
    rows = generate_rows(2500, ["Ava", "Ben", "Cleo", "Dev"], ["open", "closed", "waiting"], 90)
    write_csv("tickets.csv", [["opened", "agent", "status", "replies", "cost"], *rows])
    yield "tickets.csv", "How many tickets are waiting?", sum(row[2] == "waiting" for row in rows)
    yield "tickets.csv", "Which agent has the most tickets?", Counter(row[1] for row in rows)
    rows = generate_rows(900, ["Leeds", "York", "Hull"], ["Bread", "Cake", "Pie"], 200)
    header, total = ["Date", "Shop", "Product", "Units", "Revenue"], sum_by(rows, 1).total()
    sheets = {"Sales": [header, *rows, ["Total", None, None, None, total]], "Notes": [["Draft"]]}
    write_xlsx("bakery.xlsx", sheets)
    yield "bakery.xlsx", "What was the total revenue?", total
    april = [row for row in rows if row[0].month == 4]
    yield "bakery.xlsx", "Which shop had the highest revenue in April?", sum_by(april, 1)
    rows = generate_rows(400, ["Bolt", "Nut", "Hinge"], ["A", "B"], 20)
    write_xls("stock.xls", [["Part", "Warehouse", "Quantity"], *(row[1:4] for row in rows)])
    yield "stock.xls", "How many hinges do we have altogether?", sum_by(rows, 1, 3)["Hinge"]
    rows = generate_rows(300, ["Mia", "Noor", "Olek"], ["Run", "Swim"], 30)
    write_ods("training.ods", [["Athlete", "Sport", "Km"], *((*row[1:3], row[4]) for row in rows)])
    yield "training.ods", "Who covered the most kilometres?", sum_by(rows, 1)
    rows = generate_rows(1200, ["Red", "Blue"], ["Web", "Phone"], 400)
    write_csv("orders.tsv", [["date", "team", "channel", "items", "value"], *rows], "\t")
    yield "orders.tsv", "What is the largest order value?", max(row[4] for row in rows)
    yield "orders.tsv", "How many orders were over 300?", sum(row[4] > 300 for row in rows)


def write_report_documents():
    Path("notice.txt").write_text(
        "Informacja dla mieszkańców\n\nW środę od godziny 9 do 14 nie będzie ciepłej wody. "
        "Zgłoszenia przyjmuje pani Żaneta Kołodziej, telefon 555 0142.\n",
        "cp1250",
    )
    yield "notice.txt", "What is the name of the contact person?", "Kołodziej"
    Path("recipe.html").write_text(
        "<h1>Flatbread</h1><p>Serves <span style='text-decoration:line-through'>4</span> 6."
        "<span style='display:none'> Serves 12.</span><ol><li>Mix the flour and salt.<li>Add the "
        "yoghurt.<li>Rest the dough for 20 minutes.<li>Roll it thin.<li>Fry each side.</ol>"
    )
    yield "recipe.html", "What is step 4?", "(?i)roll"
    yield "recipe.html", "How many people does it serve?", r"^\D*(6|six)\D*$"
    prices = [["Room", "Spring", "Summer", "Autumn"], ["Loft", "90", "140", "95"]]
    prices += [["Cabin", "", "120", ""], ["Suite", "150", "", "160"]]
    write_pdf("rates.pdf", ["# Nightly rates in euros", prices, "An empty cell means closed."])
    yield "rates.pdf", "In which season is the Cabin open?", "(?i)^(?:(?!spring|autumn).)*summer"
    yield "rates.pdf", "What does the Suite cost in autumn?", "160"
    actions = [["Action", "Owner", "Due"], ["Book the hall", "Priya", "3 June"]]
    actions += [["Order badges", "Tomás", "12 June"], ["Send invitations", "Wen", "20 May"]]
    write_docx("minutes.docx", ["# Committee minutes", "The budget was approved.", actions])
    yield "minutes.docx", "When are the badges due?", "12(th)? June|June 12"
    clauses = {
        72: ("Late delivery", "For each day that a delivery is late, the Supplier pays £340."),
        131: ("Governing law", "This agreement is governed by the law of Northern Ireland."),
    }
    blocks = generate_clauses(160, ["Supplier", "Customer"], clauses)
    write_docx("contract.docx", ["# Supply agreement", *blocks])
    yield "contract.docx", "What is the penalty if a delivery is late?", "340"
    yield "contract.docx", "Which country's law applies?", "Northern Ireland"
    clauses = {88: ("Lost luggage", "The Insurer pays up to £1,850 for luggage lost in transit.")}
    write_pdf("policy.pdf", generate_clauses(130, ["Insurer", "Policyholder"], clauses))
    yield "policy.pdf", "How much can I claim if my luggage is lost?", "1,?850"
    write_log("server.log", "WARN worker-5 certificate for mail.example.org expires in 9 days")
    yield "server.log", "Is any certificate about to expire? Which one?", r"mail\.example\.org"


def write_report_tables():
    rows = generate_rows(3000, ["North", "South", "East", "West"], ["Desk", "Lamp", "Sofa"], 900)
    write_xlsx("sales.xlsx", {"Sales": [["Date", "Region", "Product", "Units", "Amount"], *rows]})
    march = [row for row in rows if row[0].month == 3]
    yield "sales.xlsx", "Which region sold most in March?", sum_by(march, 1)
    yield "sales.xlsx", "How many lamps were sold?", sum_by(rows, 2, 3)["Lamp"]
    rows = generate_rows(2800, ["Acme", "Birch", "Corvo", "Delta"], ["paid", "overdue"], 4000)
    cells = [(f"{n:06}", row[0], row[1], row[2], f"${row[4]:,.2f}") for n, row in enumerate(rows)]
    header = ["Invoice", "Date", "Customer", "Status", "Amount"]
    write_csv("invoices.csv", [header, *cells], encoding="utf-8-sig")
    yield "invoices.csv", "What is the total of the overdue invoices?", sum_by(rows, 2)["overdue"]
    yield "invoices.csv", "Which customer was billed the most?", sum_by(rows, 1)
    rows = generate_rows(260, ["Berger", "Huber", "Maier"], ["Hotel", "Taxi", "Flug"], 1400)
    cells = [(f"{row[0]:%d.%m.%Y}", row[1], row[2], format_german(row[4])) for row in rows]
    header = [["Reisekosten, erstes Halbjahr"], [], ["Datum", "Name", "Art", "Kosten"]]
    total = sum_by(rows, 1).total()
    write_csv("reisen.csv", [*header, *cells, ["Summe", "", "", format_german(total)]], ";")
    yield "reisen.csv", "What do the costs add up to?", total
    yield "reisen.csv", "How much did Huber spend?", sum_by(rows, 1)["Huber"]
    rows = generate_rows(500, ["Fiction", "History", "Science"], ["Adult", "Child"], 10)
    write_xls("loans.xls", [["Genre", "Reader", "Weeks"], *(row[1:4] for row in rows)])
    yield "loans.xls", "How many loans were to children?", sum(row[2] == "Child" for row in rows)
    rows = generate_rows(350, ["Apples", "Pears", "Plums"], ["Upper", "Lower"], 80)
    write_ods("harvest.ods", [["Fruit", "Field", "Kg"], *((*row[1:3], row[4]) for row in rows)])
    yield "harvest.ods", "How many kilograms of plums were picked?", sum_by(rows, 1)["Plums"]
    rows = generate_rows(1500, ["Kim", "Lars", "Maya", "Nico"], ["Design", "Build"], 9)
    write_csv("hours.tsv", [["date", "person", "task", "hours"], *(row[:4] for row in rows)], "\t")
    yield "hours.tsv", "Who logged the most hours?", sum_by(rows, 1, 3)
    february = sum(row[3] for row in rows if row[0].month == 2)
    yield "hours.tsv", "How many hours were logged in February?", february


HALVES = {
    "tune": {"documents": write_tuning_documents, "tables": write_tuning_tables},
    "report": {"documents": write_report_documents, "tables": write_report_tables},
}
