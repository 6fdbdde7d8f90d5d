"""Generates synthetic names, addresses and hard negatives for the slots of training sentences."""

import random
import re
from collections.abc import Callable

import mimesis
from faker import Faker
from num2words import num2words
from pypinyin import lazy_pinyin
from vocabulary import MIMESIS_LOCALES, Vocabulary

from gateway.privacy.redaction.text import NormalizedText

OTHER, PERSON, ADDRESS, UNKNOWN = 0, 1, 2, -100
Segments = list[tuple[str, int]]

FAKER_LOCALES = (
    "en_US en_GB en_AU en_CA en_IE en_NZ en_IN de_DE fr_FR it_IT es_ES pt_PT pt_BR nl_NL sv_SE no_NO da_DK "
    "fi_FI pl_PL cs_CZ hu_HU hr_HR sl_SI el_GR"
)
WORD_NAMES = (
    "Will Rose Mark Bill Grace Hope May June April Pat Sue Rob Jack Frank Art Dawn Joy Faith Lily Daisy Ivy "
    "Bob Cat Dot Don Guy Gene Victor Matt Robin Carol Sally Josh Chuck Buck Cliff Dean Earl Harry Ted "
    "Holly Amber Ruby Penny Summer Hunter Chase Max Ray Drew Grant Miles Nick Rich Sandy Ginger Olive Autumn"
)
FOREIGN_NAMES = (
    "约翰 玛丽 汤姆 杰克 大卫 迈克 彼得 保罗 安娜 艾米 丽莎 苏珊 露西 莉莉 凯特 "
    "杰西卡 罗伯特 詹姆斯 威廉 亚当 "
    "艾伦 鲍勃 比尔 克里斯 丹尼尔 艾玛 乔治 海伦 琳达 马克 南希 莎拉 萨姆 史蒂夫 托尼 凯文 爱丽丝 史密斯"
)
STREET_WORDS = (
    "Street Street Street St St. Road Road Rd Avenue Avenue Ave Lane Lane "
    "Drive Drive Dr Court Close Way Place "
    "Boulevard Terrace Crescent Circle Square Gardens Grove Row Hill Walk Trail Parkway Highway Mews Park"
)


def expand_pattern(pattern: str) -> str:
    """Replace each "(a|b)" with a random alternative, innermost first."""
    while (
        expanded := re.sub(r"\(([^()]*\|[^()]*)\)", lambda match: random.choice(match[1].split("|")), pattern)
    ) != pattern:
        pattern = expanded
    return pattern


def flip_coin(probability: float) -> bool:
    return random.random() < probability


def generate_digits(min_length: int, max_length: int) -> str:
    return "".join(random.choices("0123456789", k=random.randint(min_length, max_length)))


class SyntheticDataGenerator:
    def __init__(self, vocabulary: Vocabulary, excluded_names: set[str]) -> None:
        Faker.seed(0)
        self.vocabulary, self.excluded_names = vocabulary, excluded_names
        self.word_names = WORD_NAMES.split()
        self.english, self.chinese = Faker("en_US"), Faker("zh_CN")
        self.fakers = [Faker(locale) for locale in FAKER_LOCALES.split()]
        streets = {code: mimesis.Address(mimesis.Locale(code), seed=0) for code in MIMESIS_LOCALES.split()}
        self.streets = list(streets.values())
        self.australian, self.british = streets["en-au"], streets["en-gb"]
        tagged = vocabulary.chinese
        self.nouns = [word for word, count in tagged["n"] if count > 60]
        self.places = [word for word, count in tagged["ns"] if count > 100]
        self.foreign = [word for word, count in tagged["nrt"] if count > 20] + FOREIGN_NAMES.split() * 20
        surnames = vocabulary.chinese_family[:150]
        self.personal = [word[1:] for word, _ in tagged["nr"] if len(word) == 3 and word[0] in surnames]

    def fill_slot(self, slot: str, language: str) -> Segments:
        """Call `generate_SLOT_LANGUAGE`, or the English method if `language` has none."""
        return getattr(self, f"generate_{slot}_{language}", getattr(self, f"generate_{slot}_en"))()

    def _generate_allowed(self, generate_value: Callable[[], str]) -> str:
        while True:
            name = NormalizedText(value := generate_value()).lower
            if self.excluded_names.isdisjoint([name, *re.findall(r"\w{2,}", name)]):
                return value

    def _generate_name(self, frequent: list[str], lists: list[list[str]]) -> str:
        if flip_coin(0.35):
            return random.choice(frequent)
        group = random.choice(lists)
        first, other = random.choices(group, k=2)
        if flip_coin(0.2):  # an out-of-vocabulary name
            return first[: len(first) // 2 + 1] + other[len(other) // 2 :].lower()
        if flip_coin(0.03):
            return "".join(lazy_pinyin(random.choice(self.vocabulary.chinese_given))).title()
        return first

    def _generate_given(self) -> str:
        if flip_coin(0.12):
            return random.choice(self.word_names)
        if flip_coin(0.015):  # a nickname may be any word
            return self._sample_word().title()
        return self._generate_name(self.vocabulary.frequent_given, self.vocabulary.given)

    def _generate_family(self) -> str:
        return self._generate_name(self.vocabulary.frequent_family, self.vocabulary.family)

    def generate_given_en(self) -> Segments:
        return [(self._generate_allowed(self._generate_given), PERSON)]

    def generate_family_en(self) -> Segments:
        return [(self._generate_allowed(self._generate_family), PERSON)]

    def generate_full_en(self) -> Segments:
        form = expand_pattern(
            "({g} {f}|{g} {f}|{g} {f}|{g} {f}|{g} {i}. {f}|{g} {i} {f}|"
            "({g} {h} {f}|{g} {f}-{e}|{i}. {f}|{g} {i}.))"
        )

        def generate_value() -> str:
            given, family = self._generate_given, self._generate_family
            return form.format(g=given(), h=given(), f=family(), e=family(), i=given()[0])

        return [(self._generate_allowed(generate_value), PERSON)]

    def generate_name_en(self) -> Segments:
        if flip_coin(0.08):
            title = expand_pattern("(Mr|Mrs|Ms|Dr|Mr.|Mrs.|Ms.|Dr.|doctor|Miss|professor|aunt|uncle|coach) ")
            return [(title, OTHER), *random.choice((self.generate_family_en, self.generate_full_en))()]
        return random.choices(
            (self.generate_given_en, self.generate_full_en, self.generate_family_en), (5, 4, 1)
        )[0]()

    def generate_name_zh(self) -> Segments:
        if flip_coin(0.06):
            return self.generate_name_en() if flip_coin(0.3) else self.generate_given_en()
        family = random.choice(self.vocabulary.chinese_family[: random.choice((20, 100, 400))])
        if flip_coin(0.1):
            return [
                (family, PERSON),
                (expand_pattern("(先生|女士|老师|医生|经理|总|阿姨|师傅|小姐|教授|叔叔|姐|哥)"), UNKNOWN),
            ]

        def generate_value() -> str:
            given = random.choice(random.choice((self.vocabulary.chinese_given, self.personal)))
            first = random.choice(given)
            forms = [family + given, family + first, given, random.choice("小小老阿") + family, "小" + first]
            forms += [
                random.choice("阿大") + first,
                first * 2,
                family + first * 2,
                random.choice(self.foreign),
                first,
            ]
            return random.choices(forms, (26, 14, 20, 7, 6, 3, 6, 5, 12, 2))[0]

        return [(self._generate_allowed(generate_value), PERSON)]

    generate_given_zh = generate_full_zh = generate_name_zh

    def _generate_house_number(self) -> str:
        number = random.randint(1, random.choice((20, 99, 99, 999, 9999)))
        if flip_coin(0.5):
            return str(number) + expand_pattern("(||||||||B)")
        groups = [number] if number < 100 or flip_coin(0.3) else divmod(number, 100)
        return " ".join(map(num2words, groups)).replace("-", " ").replace(",", "")

    def generate_street_en(self) -> Segments:
        if flip_coin(0.35):
            return [(random.choice(self.streets).address(), ADDRESS)]
        name = random.choice(
            (self._generate_family(), self.australian.street_name(), self.british.street_name(),
             self._sample_word().title(),
             num2words(random.randint(1, 60), to=expand_pattern("(ordinal|ordinal_num)")))
        )  # fmt: skip
        house = ""
        if not flip_coin(0.08):
            house = self._generate_house_number() + expand_pattern("( | | | | | | North | West | E | South )")
        flat = expand_pattern("(|||||, apartment | apartment | flat | unit )")
        street = f"{house}{name} {random.choice(STREET_WORDS.split())}"
        return [(f"{street}{flat}{flat and self._generate_house_number()}", ADDRESS)]

    def _generate_foreign_street(self) -> str:
        if flip_coin(0.5):
            return random.choice(self.streets).address()
        return random.choice(self.fakers).street_address()

    def generate_address_en(self) -> Segments:
        if flip_coin(0.35):
            tail = (
                [(expand_pattern("( in | in |, | )"), UNKNOWN), *self.generate_city_en()]
                if flip_coin(0.25)
                else []
            )
            return self.generate_street_en() + tail
        if flip_coin(0.15):
            postal = random.choice((self.english, *self.fakers)).address()
            return [(postal.replace("\n", expand_pattern("(\n|, )")), ADDRESS)]
        if flip_coin(0.08):
            numbers = [generate_digits(4, 4) for _ in range(4)]
            boxes = "(PSC {}, Box {}\nAPO|Unit {} Box {}\nDPO".format(*numbers)
            ship = f"(USS|USNS|USNV|USCGC) {self._generate_family()}\nFPO"
            return [(expand_pattern(f"{boxes}|{ship}) (AA|AE|AP) {generate_digits(5, 5)}"), ADDRESS)]
        if flip_coin(0.14):
            other = self.english.street_name() if flip_coin(0.7) else self._generate_given()
            streets = random.sample([self._generate_foreign_street(), other], 2)
            return [(expand_pattern("(the corner of |)") + " and ".join(streets), ADDRESS)]
        street = f"{generate_digits(3, 5)} " * flip_coin(0.6) + self._generate_foreign_street()
        gap = expand_pattern("(\n|\n |, |, | )")
        street += f" {self.english.street_name()}" * flip_coin(0.08)
        for _ in range(random.choice((0, 0, 1, 1, 1, 2))):
            street += random.choice((gap, " ")) + expand_pattern("(Apt.|Suite) ") + generate_digits(3, 3)
        if flip_coin(0.3):
            return [(street, ADDRESS)]
        region = random.choice((self.english.state_abbr(), *random.choices(self.vocabulary.countries, k=3)))
        street += (
            gap + self.generate_city_en()[0][0] + expand_pattern(f"({gap}|{gap}|, |\n, |\n\n )") + region
        )
        return [(street + (expand_pattern("( | |\n )") + generate_digits(4, 5)) * flip_coin(0.7), ADDRESS)]

    def generate_address_zh(self) -> Segments:
        def generate_number(high: int) -> str:
            value = random.randint(1, high)
            if not is_spoken:
                return str(value)
            if value > 99:
                return "".join("零一二三四五六七八九"[int(digit)] for digit in str(value))
            tens, ones = divmod(value, 10)
            in_tens = ("", "十", *(f"{d}十" for d in "二三四五六七八九"))[tens]
            return in_tens + ("", *"一二三四五六七八九")[ones]

        def sample_word() -> str:
            return random.choice(random.choice((self.places, self.nouns, self.vocabulary.chinese_given)))

        is_spoken = flip_coin(0.5)
        road = f"{sample_word()}(路|路|街|大道|东路|南路|西路|北路|中路|巷|胡同|大街)"
        road += f"{generate_number(random.choice((99, 999)))}号"
        estate = f"{sample_word()}(小区|花园|公寓|大厦|家园|新村|苑)"
        flat = f"{generate_number(30)}(号楼|栋|幢)({generate_number(6)}单元|){generate_number(1500)}(室|)"
        address = expand_pattern(
            f"({self.chinese.district()}区|||)({road}|{road}|{road}{flat}|{road}{estate}{flat}|{estate}{flat})"
        )
        return [(self.chinese.city_name() + expand_pattern("(市|)"), OTHER)] * flip_coin(0.3) + [
            (address, ADDRESS)
        ]

    generate_street_zh = generate_address_zh

    def generate_city_en(self) -> Segments:
        vocabulary = self.vocabulary
        city = random.choice(
            random.choice(
                (vocabulary.cities[:600], vocabulary.cities, vocabulary.towns, vocabulary.countries)
            )
        )
        return [(city.upper() if flip_coin(0.08) else city, OTHER)]

    def generate_city_zh(self) -> Segments:
        return [(self.chinese.city_name() if flip_coin(0.5) else random.choice(self.places), OTHER)]

    def _sample_word(self) -> str:
        return random.choice(self.vocabulary.english[500:9000])

    def generate_company_en(self) -> Segments:
        if flip_coin(0.3):
            return [(self.english.company(), UNKNOWN)]
        suffix = expand_pattern("(|| Inc| Group| Labs| Systems| Bank| Corporation| LLC)")
        return [(self._sample_word().title() + expand_pattern("(| )") + self._sample_word() + suffix, OTHER)]

    def generate_thing_en(self) -> Segments:
        food = mimesis.Food(seed=random.random())
        generate_value = random.choice(
            (food.dish, food.fruit, food.vegetable, food.spices, self.english.word)
        )
        return [(generate_value().lower(), OTHER)]

    def generate_thing_zh(self) -> Segments:
        return [(random.choice(self.nouns), OTHER)]

    def generate_job_en(self) -> Segments:
        return [(self.english.job(), OTHER)]

    def generate_number_en(self) -> Segments:
        number = random.randint(2, random.choice((12, 99, 2000)))
        return [(str(number) if flip_coin(0.6) else num2words(number).replace("-", " "), OTHER)]

    def generate_number_zh(self) -> Segments:
        return [(expand_pattern(f"({random.randint(2, 500)}|(二十|三十|十|)(二|三|五|八))"), OTHER)]

    def generate_phone_en(self) -> Segments:
        if flip_coin(0.4):
            return [(" ".join(num2words(digit) for digit in generate_digits(7, 10)), OTHER)]
        return [
            (random.choice(self.fakers).phone_number() if flip_coin(0.7) else generate_digits(9, 16), OTHER)
        ]

    def generate_phone_zh(self) -> Segments:
        if flip_coin(0.5):
            return [("1" + generate_digits(10, 10), OTHER)]
        return [("".join(random.choices("零幺二三四五六七八九", k=11)), OTHER)]

    def generate_email_en(self) -> Segments:
        return [(self.english.email(safe=False), UNKNOWN)]

    def generate_when_en(self) -> Segments:
        day, month, hour = self.english.day_of_week(), self.english.month_name(), random.randint(1, 12)
        date = f"{random.randint(1, 12)}/{random.randint(1, 28)}/{random.randint(1940, 2030)}"
        forms = (
            f"(today|tomorrow|tonight|yesterday|(on|next|last) {day}|in {month}|on {month} {hour}|on {date}"
        )
        forms += f"|at {hour}( pm|:30|)|at {num2words(hour)}( thirty| a. m.| o'clock|)"
        forms += f"|in {random.randint(1950, 2030)})"
        return [(expand_pattern(forms), OTHER)]

    def generate_when_zh(self) -> Segments:
        days = "(今天|明天|后天|昨天|周(一|三|五|六)|下周|下个月|五月三号)"
        return [(expand_pattern(days + "(||上午九点|下午3点|晚上|中午)"), OTHER)]
