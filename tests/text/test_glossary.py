"""A client's terms, from the file to the flag, and one translation for each source."""

import pickle

import pytest

from qe_ray.errors import InputError
from qe_ray.formats.glossary import read_glossary
from qe_ray.storage import Location
from qe_ray.text.checks import check, inconsistent
from qe_ray.text.context import RowContext
from qe_ray.text.flags import raise_risk
from qe_ray.text.glossary import Concept, Glossary, Term, Wording


def read(tmp_path, content, name="terms.csv"):
    (tmp_path / name).write_text(content, "utf-8")
    return read_glossary(Location.of(tmp_path / name))


def messages(glossary, src, mt, pair="en-de"):
    return [flag.message for flag in check(src, mt, pair, glossary=glossary) if flag.kind == "term"]


@pytest.mark.parametrize(
    ("pair", "source", "target", "src", "right", "wrong"),
    [
        ("en-de", "valve", "Ventil", "Close the valves.", "Sicherheitsventile schließen.", "Die Klappen schließen."),
        ("en-de", "nut", "Mutter", "NUTS AND BOLTS", "MUTTERN UND SCHRAUBEN", "NÜSSE UND SCHRAUBEN"),
        ("en-de", "account", "Konto", "Your accounts", "Ihre Benutzerkonten", "Ihre Zugänge"),
        ("en-de", "account", "Konto", "Your account", "Ihr Konto", "Ihre Kontrolle"),
        ("en-de", "hose", "Schlauch", "Check the hoses.", "Schläuche prüfen.", "Rohre prüfen."),
        ("en-de", "sign in", "anmelden", "Sign in now.", "Melden Sie sich an.", "Loggen Sie sich ein."),
        ("en-de", "battery", "Akku", "Two batteries", "Zwei Akkus", "Zwei Batterien"),
        ("en-fr", "hard drive", "disque dur", "Two hard drives", "Deux disques durs", "Deux lecteurs durs"),
        ("en-fr", "log", "journal", "Show logs", "Afficher les journaux", "Afficher les traces"),
        ("en-es", "setting", "configuración", "Settings", "Configuraciones", "Ajustes"),
        ("en-ru", "lock", "замок", "No lock", "Нет замка", "Нет блокировки"),
        ("en-ru", "account", "учётная запись", "In the account", "В учетной записи", "В аккаунте"),
        ("en-pl", "folder", "katalog", "In the folder", "W katalogu", "W folderze"),
        ("en-cs", "house", "dům", "In the house", "V domě", "V budově"),
        ("en-cs", "day", "den", "One day ago", "Před jedním dnem", "Před týdnem"),
        ("en-hu", "delete", "törölni", "Delete it", "Az elem törlése", "Az elem eltávolítása"),
        ("en-tr", "delete", "silmek", "Delete it", "Bunu sil", "Bunu kaldır"),
        ("en-fi", "field", "kenttä", "In this field", "Tässä tekstikentässä", "Tällä pellolla"),
        ("en-tr", "book", "kitap", "Open your book", "Kitabınızı açın", "Defterinizi açın"),
        ("en-ar", "book", "كتاب", "Open the books", "افتح الكتب", "افتح الدفاتر"),
        ("en-he", "file", "קובץ", "In the files", "בקבצים", "במסמכים"),
        ("en-ko", "account", "계정", "Open the account", "사용자계정을 여세요", "계좌를 여세요"),
        ("en-ja", "server", "サーバー", "Stop the server", "サーバを停止", "ホストを停止"),
        ("en-zh", "account", "账户", "Open the account", "打开账户页面", "打开帐号页面"),
        ("en-th", "password", "รหัสผ่าน", "Enter password", "ป้อนรหัสผ่านใหม่", "ป้อนรหัสลับใหม่"),
        ("zh-en", "账户", "account", "打开账户页面", "Open the accounts page", "Open the profile page"),
        ("de-en", "Ventil", "valve", "Ventile schließen", "Close the valves", "Close the flaps"),
    ],
)
def test_a_term_is_found_in_any_form_and_missed_if_absent(pair, source, target, src, right, wrong):
    glossary = Glossary([Concept((Wording(pair[:2], source), Wording(pair[3:], target)))])
    assert messages(glossary, src, right, pair) == []
    assert messages(glossary, src, wrong, pair) == [f"“{source}” should be “{target}”"]


@pytest.mark.parametrize(
    "src",
    [
        "Start training",
        "It is here",
        "Open {train} or my_train.html",
        "The restraint",
        "Two windows",
        "It is hard. Drive-by",
    ],
)
def test_what_only_resembles_a_term_is_none(src, tmp_path):
    glossary = read(tmp_path, "en,de\ntrain,Zug\nIT,EDV\nWindows,Windows\nhard drive,Festplatte\n")
    assert glossary.terms_in(src, "en", "de") == []


def test_the_longest_term_wins_and_any_alternative_will_do(tmp_path):
    glossary = read(tmp_path, "en,de\ndrive,Laufwerk\nhard drive,Festplatte|Platte\nDrive,Antrieb\n")
    assert glossary.terms_in("A hard drive, a drive", "en", "de") == [
        Term("hard drive", ("Festplatte", "Platte"), ()),
        Term("drive", ("Laufwerk", "Antrieb"), ()),
    ]


TBX_2 = """<martif type="TBX"><text><body><termEntry><langSet xml:lang="en"><tig><term>phone</term></tig></langSet>
<langSet xml:lang="de-DE"><tig><term>Telefon</term></tig><ntig><termGrp><term>Handy</term>
<termNote type="administrativeStatus">deprecatedTerm-admn-sts</termNote></termGrp></ntig></langSet>
</termEntry></body></text></martif>"""
TBX_3 = """<tbx xmlns="urn:iso:std:iso:30042:ed-2" xmlns:min="http://www.tbxinfo.net/ns/min"><text><body><conceptEntry>
<langSec xml:lang="en"><termSec><term>phone</term></termSec></langSec><langSec xml:lang="de"><termSec>
<term>Telefon</term></termSec><termSec><term>Handy</term><!-- c -->
<min:administrativeStatus>supersededTerm-admn-sts</min:administrativeStatus></termSec></langSec>
</conceptEntry></body></text></tbx>"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "en,de,de_forbidden,note\nphone,Telefon,Handy,x\n"),
        ("a.csv", "English;German;Forbidden (German)\nphone;Telefon;Handy\n"),
        ("a.csv", "source,target,forbidden\nphone,Telefon,no\nphone,Handy,yes\n"),
        ("a.csv", "id,en,de,forbidden\n1,phone,Telefon,Handy\n"),
        ("a.tsv", "en-US\tde-DE\tstatus\nphone\tTelefon\tpreferred\nphone\tHandy\tForbidden\n"),
        ("a.jsonl", '{"en": "phone", "de": ["Telefon"], "forbidden de": ["Handy"]}\n'),
        ("a.tbx", TBX_2),
        ("a.tbx", TBX_3),
    ],
)
def test_each_layout_gives_the_same_terms(name, content, tmp_path):
    glossary = read(tmp_path, content, name)
    assert glossary.terms_in("Phones", "en", "de") == [Term("phone", ("Telefon",), ("Handy",))]
    (flag,) = check("Two phones", "Zwei Handys", "en-de", glossary=glossary)
    assert (flag.message, flag.start, flag.end) == ("“Handy” is forbidden; “phone” should be “Telefon”", 5, 11)
    assert pickle.loads(pickle.dumps(glossary)).digest == glossary.digest


def test_names_stay_and_a_word_may_be_forbidden_everywhere(tmp_path):
    glossary = read(tmp_path, "en,de,fr,de_forbidden,do not translate\nQuick Share,,,,yes\n,,,Kunde,\n")
    assert messages(glossary, "Use Quick Share", "Utilisez Quick Share", "en-fr") == []
    assert messages(glossary, "Use Quick Share", "Partage rapide", "en-fr") == ["“Quick Share” should stay as it is"]
    assert messages(glossary, "For users", "Für Kunden") == ["“Kunde” is forbidden"]
    assert messages(glossary, "A quick share", "Ein schneller Anteil") == []


def test_a_word_forbidden_for_one_term_is_free_elsewhere(tmp_path):
    glossary = read(tmp_path, "en,de,de_forbidden\nvalve,Ventil,Klappe\n")
    assert messages(glossary, "The flap", "Die Klappe") == messages(glossary, "Le volet", "Die Klappe", "fr-de") == []
    assert messages(glossary, "Die Klappe", "The flap", "de-en") == []


def test_a_locale_takes_its_own_column(tmp_path):
    glossary = read(tmp_path, "en,pt-BR,pt-PT,zh-CN\nfile,arquivo,ficheiro,文件\n")
    targets = [[t.targets for t in glossary.terms_in("file", "en", tag)] for tag in ("pt-PT", "pt", "zh-TW")]
    assert targets == [[("ficheiro",)], [("arquivo", "ficheiro")], []]
    assert glossary.covers("en-GB", "zh") and not glossary.covers("en", "de")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "valve,Ventil\n", "a column for each language"),
        ("a.csv", "en,note\nvalve,x\n", "a column for each language"),
        ("a.csv", "en,de\n", "holds no terms"),
        ("a.csv", "en,de,dnt\na,b,perhaps\n", "line 2: whether to keep"),
        ("a.tbx", TBX_2.replace("de-DE", "??"), "line 2: xml:lang"),
        ("a.tbx", "<martif>", "not well-formed"),
        ("a.pdf", "", "must end in"),
    ],
)
def test_a_file_that_is_no_glossary_is_refused(name, content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, content, name)


def test_one_source_translated_in_two_ways_is_inconsistent():
    plural, verb = RowContext(other_source="Files"), RowContext(note="a verb")
    rows = [("Open", mt, "en-de", None) for mt in ("Offen", "Offen ", "Geöffnet", "")]
    rows += [("Open", "Ouvert", "en-fr", None), ("Open", "Öffnen", "en-de", verb)]
    flags = inconsistent([*rows, ("File", "Plik", "en-pl", plural), ("File", "Pliki", "en-pl", plural)])
    quoted = [flag and flag.message.removeprefix("the same source is also ") for flag in flags]
    assert quoted == ["“Geöffnet”", "“Geöffnet”", "“Offen”", *[None] * 5] and not raise_risk(filter(None, flags))
