import pytest

from gateway.privacy.contacts.file_import import (
    MAX_CONTACTS,
    MAX_FILE_BYTES,
    Contact,
    ContactsError,
    read_contacts,
)
from gateway.privacy.contacts.merging import ContactMerger

pytestmark = pytest.mark.unit

ANDROID = """BEGIN:VCARD
VERSION:2.1
N;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:=E5=91=A8;=E6=99=93=
=E5=85=B0;;;
TEL;CELL;PREF:138 0013 8000
ADR;HOME:;;42 Alder Lane, Flat 2;Leeds;;;
X-ANDROID-CUSTOM:vnd.android.cursor.item/nickname;Lan;1;;;;;;;;;;;;;
PHOTO;ENCODING=BASE64;JPEG:/9j/4AAQSkZJRgABAQAAAQABAAD
 2wBDAAIBAQEBAQIBAQECAg==

END:VCARD
BEGIN:VCARD
VERSION:2.1
TEL;CELL:555-0199
END:VCARD
"""
IPHONE = """BEGIN:VCARD
VERSION:3.0
PRODID:-//Apple Inc.//iPhone OS 17.4//EN
N:Larsen;Ingrid;;;
FN:Ingrid Larsen
NICKNAME:Inga,Gigi
item1.EMAIL;type=INTERNET;type=pref:i.larsen@exam
 ple.org
TEL;type=CELL;type=VOICE:+1 (202) 555-0142
item2.ADR;type=HOME:;;42 Alder Lane\\nFlat 2;Leeds;;LS1 4AB;
item2.X-ABADR:gb
END:VCARD
"""
VERSION_4 = """BEGIN:VCARD
VERSION:4.0
FN:Søren Ødegård\\, Jr.
TEL;VALUE=uri;TYPE="voice,home":tel:+47-555-01-234;ext=5
ADR;LABEL="Storgata 1: Oslo":;;Storgata 1;Oslo;;0155;Norway
END:VCARD
"""
GOOGLE = """First Name,Middle Name,Last Name,Phonetic First Name,Nickname,Organization Name,E-mail 1 - Label,\
E-mail 1 - Value,Phone 1 - Label,Phone 1 - Value,Address 1 - Formatted,Address 1 - City,Website 1 - Value
Ingrid,,Larsen,,Inga,Acme,* Home,i@example.org,Mobile,555-0142 ::: 555-0143,"42 Alder Lane
Leeds",Leeds,https://example.org
,,,,,Pizza Place,,,Work,555-0100,,,
"""
OUTLOOK = """Title,First Name,Last Name,Home Street,Home City,Mobile Phone,E-mail Address,E-mail Type,\
E-mail Display Name
Ms,Ingrid,Larsen,42 Alder Lane,Leeds,0113 555 0142,i@example.org,SMTP,Ingrid (i@example.org)
"""
INGRID = Contact("Ingrid Larsen", (), ("0113 555 0142",), ("i@example.org",), ("42 Alder Lane",))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            ANDROID,
            [
                Contact("周晓兰", ("Lan",), ("138 0013 8000",), (), ("42 Alder Lane, Flat 2, Leeds",)),
                Contact("", phones=("555-0199",)),
            ],
        ),
        (
            IPHONE,
            [
                Contact(
                    "Ingrid Larsen",
                    ("Inga", "Gigi"),
                    ("+1 (202) 555-0142",),
                    ("i.larsen@example.org",),
                    ("42 Alder Lane, Flat 2, Leeds, LS1 4AB",),
                )
            ],
        ),
        (
            VERSION_4,
            [Contact("Søren Ødegård, Jr.", (), ("+47-555-01-234",), (), ("Storgata 1, Oslo, 0155, Norway",))],
        ),
        (
            GOOGLE,
            [
                Contact(
                    "Ingrid Larsen",
                    ("Inga",),
                    ("555-0142", "555-0143"),
                    ("i@example.org",),
                    ("42 Alder Lane, Leeds",),
                ),
                Contact("Pizza Place", phones=("555-0100",)),
            ],
        ),
        (OUTLOOK, [INGRID]),
        ("姓,名,移动电话\n周,晓兰,13800138000\n", [Contact("周晓兰", phones=("13800138000",))]),
    ],
    ids=["android", "iphone", "version 4", "google", "outlook", "chinese outlook"],
)
def test_contacts_are_parsed_from_each_export_format(
    text: str, expected: list[Contact], newline: str
) -> None:
    assert read_contacts(text.replace("\n", newline).encode()).contacts == expected


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + OUTLOOK,
        OUTLOOK.replace(",", ";"),
        OUTLOOK.replace(",", "\t"),
        "My contacts\n\n" + OUTLOOK + ",,,\n\n",
        OUTLOOK.replace("First Name", "FIRST_NAME").replace("Mobile Phone", "mobilePhone"),
    ],
)
def test_csv_variants_parse_to_same_contact(text: str) -> None:
    assert read_contacts(text.encode()).contacts == [INGRID]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "line 1: neither BEGIN:VCARD nor a CSV header"),
        (b"Ingrid,555-0142\n", "line 1: neither"),
        (b"PK\3\4\0\0", "workbook"),
        (bytes(range(32)), "not text"),
        (IPHONE[:60].encode(), "line 1: skipped a contact: it has no END:VCARD"),
        (b"Name,Phone\nLarsen, Ingrid,555\n", "line 2: skipped a row: more cells than the header"),
    ],
)
def test_invalid_file_error_names_line_and_cause(data: bytes, message: str) -> None:
    with pytest.raises(ContactsError, match=message):
        read_contacts(data)


def test_file_over_contact_or_size_limit_is_rejected() -> None:
    assert len(read_contacts(b"Name\n" + b"Ann\n" * MAX_CONTACTS).contacts) == MAX_CONTACTS
    with pytest.raises(ContactsError, match="more than"):
        read_contacts(b"Name\n" + b"Ann\n" * (MAX_CONTACTS + 1))
    with pytest.raises(ContactsError, match="larger than"):
        read_contacts(bytes(MAX_FILE_BYTES + 1))


def build_vcard(*lines):
    return "\r\n".join(["BEGIN:VCARD", "VERSION:2.1", *lines, "END:VCARD", ""])


PHONE, EMAIL = "07700 900456", "tove@example.org"
TOVE = Contact("Tove Åkesson", phones=(PHONE,), emails=(EMAIL,))


@pytest.mark.parametrize(
    ("header", "name_cells"),
    [
        ("Name,Surname,Contact Number,Mail", "Tove,Åkesson"),
        ("Name,Surname,WhatsApp,Work", "Tove Åkesson,Åkesson"),
        ("Forename,Last,Home,E-mail (required)", "Tove,Åkesson"),
        ("Name,Vorname,Handy,E-Mail-Adresse", "Åkesson,Tove"),
        ("Nom,Prénom,Téléphone,Courriel", "Åkesson,Tove"),
        ("Nombre,Apellidos,Móvil,Correo electrónico", "Tove,Åkesson"),
        ("联系人,联系方式,电子邮箱", "Tove Åkesson"),
        ("姓氏,名字,行動電話,電子郵件地址", "Åkesson,Tove"),
        ("Contact,Contact No.,Email", "Tove Åkesson"),
    ],
)
def test_headers_are_recognized(header, name_cells):
    parsed = read_contacts(f"{header}\n{name_cells},{PHONE},{EMAIL}\n".encode())
    assert (parsed.contacts, parsed.ignored_names, parsed.report.warnings) == ([TOVE], [], [])


def test_ignored_columns_with_values_are_reported():
    text = f"Name,Phonetic First Name,Notes,Birthday,Phone 1 - Value\nTove,Too-veh,,1990-01-02,{PHONE}"
    parsed = read_contacts(text.encode())
    assert parsed.contacts == [Contact("Tove", phones=(PHONE,))]
    assert parsed.ignored_names == ["Phonetic First Name", "Birthday"]


def test_cell_with_several_values_is_split():
    text = 'Name,Email,Phone,Fax\nT,"a@x.org; T <b@x.org>",555 0101 / 555 0102,030/5550123'
    assert read_contacts(text.encode()).contacts == [
        Contact("T", (), ("555 0101", "555 0102", "030/5550123"), ("a@x.org", "b@x.org"))
    ]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *[(item, "Günther Weiß") for item in ("cp1252", "utf-16", "utf-16-le", "utf-8-sig")],
        ("gbk", "欧阳文静"),
        ("big5", "陳美玲"),
        ("utf-8", "Иван"),
    ],
)
def test_encodings_give_equal_contacts(encoding, name):
    for text in (f"Name,Phone\r\n{name},{PHONE}\r\n", build_vcard(f"FN:{name}", f"TEL:{PHONE}")):
        assert read_contacts(text.encode(encoding)).contacts == [Contact(name, phones=(PHONE,))]


def test_ambiguous_encoding_is_rejected():
    with pytest.raises(ContactsError, match=r"ambiguous.*UTF-8"):
        read_contacts("Name,Phone\r\n陈静,0171 2345678\r\n".encode("gbk"))


def test_vcard_dialects_are_read():
    text = build_vcard(
        "FN;CHARSET=Windows-1252:Gran",
        "N;CHARSET=ISO-8859-1;ENCODING=QUOTED-PRINTABLE:=C5kesson;Tove",
        f"TEL;X-CUSTOM(CHARSET=UTF-8,ENCODING=QUOTED-PRINTABLE,=E5=AE=B6):\u202a{PHONE}\u202c",
        f"EMAIL;X-Summer house:{EMAIL}",
        "NOTE:Likes tea",
    )
    parsed = read_contacts(text.encode())
    assert parsed.contacts == [Contact("Gran", ("Tove Åkesson",), (PHONE,), (EMAIL,))]
    assert parsed.ignored_names == ["NOTE"]
    folded = build_vcard("FN:周晓兰").encode().replace(b"\xe6\x99", b"\xe6\r\n \x99")
    assert read_contacts(folded).contacts == [Contact("周晓兰")]


@pytest.mark.parametrize(
    ("text", "names", "warning"),
    [
        ('Name,Phone\nAnn,1\n"Bo,2\nCy,3\n', ["Ann", "Cy"], "line 3: skipped a row: invalid quoting"),
        ("Name,Phone\nLarsen, Ingrid,555\nCy,3", ["Cy"], "line 2: skipped a row: more cells"),
        ("Name,Phone\nAnn,1.38001E+10\n", ["Ann"], "line 2: ignored the phone number 1.38001E+10"),
        ("Name,Email\nAnn,none\n", ["Ann"], "line 2: ignored 'none'"),
        ("Name,Notes\n,orphan\nCy,", ["Cy"], "line 2: skipped a contact: it has no name"),
        (IPHONE[:60] + "\n" + IPHONE, ["Ingrid Larsen"], "line 1: skipped a contact: it has no END"),
        (build_vcard("FN:Ann", "TEL;CELL"), ["Ann"], "line 4: ignored a line"),
    ],
)
def test_invalid_entry_is_reported_and_others_are_imported(text, names, warning):
    parsed = read_contacts(text.encode())
    assert [item.name for item in parsed.contacts] == names
    assert [item[: len(warning)] for item in parsed.report.warnings] == [warning]


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (Contact("ÅKESSON, Tove", phones=("+44 (0)7700 900456",)), TOVE),
        (Contact("", emails=(EMAIL.upper(),)), TOVE),
        (Contact("Tove Åkesson"), TOVE),
        (
            Contact("Gran", ("Tove Åkesson",), ("+447700900456", "555 0101")),
            Contact("Tove Åkesson", ("Gran",), (PHONE, "555 0101"), (EMAIL,)),
        ),
        (Contact("Tove Åkesson", phones=("555 0101",)), None),  # a namesake
        (Contact("Nils Åkesson", phones=(PHONE,), emails=(EMAIL,)), None),  # the same household
    ],
)
def test_only_the_same_person_is_merged(other, expected):
    merger = ContactMerger([TOVE])
    assert merger.add_contact(other) == bool(expected)
    assert merger.contacts == ([expected] if expected else [TOVE, other])


def test_padding_is_removed():
    text = (
        f"Name,Phone,Email\nTove Åkesson\0,{PHONE},{EMAIL}\n"
        + "Nils Berg,07700 900457,nils@example.org\n" * 3
    )
    assert read_contacts(text.encode()).contacts[0] == TOVE
