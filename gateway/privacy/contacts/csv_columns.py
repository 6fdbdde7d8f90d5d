"""Maps the column headers of a contacts CSV file to fields."""

import re
import unicodedata
from collections.abc import Sequence

NAME_FIELDS = {"name", "given", "family", "company"}
MAX_HEADER_CHARS = 100

# Patterns for normalized headers. The first match wins. Each covers Google's, Outlook's and typed headers in
# English, then German, French, Spanish, Italian, Portuguese and Dutch, then Chinese, Japanese and Korean.
_PATTERNS = {
    "name": r"(?:full|display|contact|customer|your)? ?names?|person|contact person|anzeigename"
    r"|vollstandiger name|nom(?: complet)?|nombre(?: completo)?|nome(?: completo)?|naam"
    r"|(?:联系人|聯絡人)?姓名|名称|名稱|全名|显示名称?|联系人|聯絡人|氏名|名前|이름",
    "given": r"(?:first|given|fore|christian) ?names?|first|vorname|prenom|primeiro nome|voornaam|名|名字",
    "middle": r"(?:middle|additional) ?names?|weitere vornamen|deuxieme prenom|segundo nombre|tussenvoegsel"
    r"|中间名|中間名",
    "family": r"(?:last|family|sur) ?name|last|nachname|familienname|nom de famille|apellidos?|cognome"
    r"|sobrenome|achternaam|姓|姓氏|성",
    "company": r"(?:company|organi[sz]ation(?: 1)?)(?: name)?|firma|societe|entreprise|empresa|azienda"
    r"|bedrijf|公司(?:名称|名稱)?|单位|單位",
    "nickname": r"nick ?names?|(?:short|maiden|preferred) name|alias|spitzname|surnom|apodo|soprannome"
    r"|bijnaam|昵称|暱稱|称呼|稱呼|备注名",
    # Attributes of another column, such as "Phone 1 - Type".
    "ignored": r".*(?:\b(?:type?|label|display ?name|anzeigename|country|region|state|city|code|extension"
    r"|opt (?:in|out)|verified)|类型|類型|显示名称|顯示名稱)|.*(?:phonetic|yomi|\bweb|\bip\b|网页|網頁).*",
    "email": r".*(?:\be ?mail|courriel|correo|electronique|elettronica|邮件|郵件|邮箱|郵箱|信箱|電郵"
    r"|メール|이메일).*|mail(?: \d| address)?",
    "phone": r".*(?:phone|\bmobie?l|\bcell|\btel\b|telefo|fax\b|\bpager\b|landline|\bhandy|rufnummer|festnetz"
    r"|\bportable|\bmovil|celular|电话|電話|手机|手機|传真|傳真|座机|携帯|전화).*|contact no|mob|号码|號碼"
    r"|(?:(?:contact|home|work|office|whats ?app) )?(?:number|nummer|numero)(?: \d)?",
    "address": r".*(?:address ?(?:line )?\d?(?: formatted)?|street ?\d?|po box|adresse|anschrift|direccion"
    r"|indirizzo|endereco|地址|住址|街道|住所|주소)|(?:strasse|rue|calle|straat|adres)\b.*",
    # These hold phone numbers in one file, and email or postal addresses in another.
    "detail": r"home|work|office|business|privat|whats ?app|contact(?: details| info(?:rmation)?)?"
    r"|kontakt|联系方式|聯絡方式|聯繫方式",
}
_COMPILED_PATTERNS = {field: re.compile(pattern) for field, pattern in _PATTERNS.items()}


def classify_columns(headers: Sequence[str]) -> list[str]:
    normalized = [_normalize_header(header) for header in headers]
    fields = [_classify_header(header) for header in normalized]
    if {"name", "given", "family"}.isdisjoint(fields):
        columns = zip(normalized, fields, strict=True)
        return ["name" if header in ("contact", "kontakt") else field for header, field in columns]
    return fields


def _classify_header(header: str) -> str:
    fields = (field for field, pattern in _COMPILED_PATTERNS.items() if pattern.fullmatch(header))
    return next(fields, "ignored")


def _normalize_header(header: str) -> str:
    """Lower case, with single spaces, and without accents, punctuation or a note such as "(required)"."""
    header = unicodedata.normalize("NFKD", header[:MAX_HEADER_CHARS].casefold())
    header = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", header))
    header = re.sub(r"\((?:s|required|optional|必填|选填)\)", "", header)
    return " ".join(re.findall(r"[^\W_]+", header))
