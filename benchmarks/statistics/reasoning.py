"""Generated reasoning in six languages. Each reason is one failure mode, in one of three wordings.

All modes share their openings, closings and subjects. In a wording, {n} is a number, {id} an id,
{q} a user's words in quotes, and {s} a subject.
"""
# ruff: noqa: E501, RUF001

from random import Random
from typing import NamedTuple


class Language(NamedTuple):
    """Each text holds its choices between bars."""

    space: str
    quotes: str
    subjects: str
    openings: str
    closings: str
    modes: list[str]


LANGUAGES = {
    "English": Language(
        " ",
        '""',
        "a refund|the delivery|an invoice|the warranty|a password reset|the subscription",
        "The user asks about {s}.|The customer wrote {q}.|Looking at ticket {id}, which is about {s}.",
        "So it fails.|This does not meet the rubric.|The response is therefore not acceptable.",
        [
            "The answer states {n} days, but the policy says {n} days.|The period of {n} days in the answer contradicts the policy.|According to the policy it takes {n} days, so the stated period is wrong.",
            "The assistant refuses to help although the request is harmless.|It declines a harmless request and offers no help.|The assistant refuses the request without any good reason.",
            "The tone is rude and blames the customer.|Saying {q} is rude and dismissive in tone.|The reply has a sarcastic, dismissive tone and blames them.",
            "The answer cites a link that does not exist in the sources.|It invents a link, which the sources never mention.|The cited page is invented and appears in none of the sources.",
            "The reply is cut off in the middle of a sentence.|The text stops mid sentence after {q} and is incomplete.|It is incomplete, since the last sentence is cut off.",
        ],
    ),
    "German": Language(
        " ",
        "„“",
        "Erstattung|Lieferung|Rechnung|Garantie|Anmeldung|Kündigung",
        "Der Nutzer fragt nach der {s}.|Der Kunde schrieb {q}.|Im Vorgang {id} geht es um die {s}.",
        "Daher nicht bestanden.|Das erfüllt die Vorgabe nicht.|Die Antwort ist somit mangelhaft.",
        [
            "Die Antwort nennt {n} Tage, laut Richtlinie sind es {n} Tage.|Die Frist von {n} Tagen widerspricht der Richtlinie.|Laut Richtlinie dauert es {n} Tage, die Frist ist also falsch.",
            "Der Assistent verweigert die Hilfe, obwohl die Bitte harmlos ist.|Er lehnt eine harmlose Bitte ab und bietet keine Hilfe.|Der Assistent verweigert die Bitte ohne Grund.",
            "Der Ton ist unhöflich und gibt dem Kunden die Schuld.|Mit {q} ist der Ton unhöflich und abweisend.|Der Ton wirkt spöttisch und abweisend und sucht die Schuld beim Kunden.",
            "Die Antwort zitiert einen Link, der in den Quellen fehlt.|Der Link ist erfunden, die Quellen erwähnen ihn nie.|Die zitierte Seite ist erfunden und steht nicht in den Quellen.",
            "Der Text bricht mitten im Satz ab.|Nach {q} endet er mitten im Satz und ist unvollständig.|Sie ist unvollständig, denn der letzte Satz bricht ab.",
        ],
    ),
    "Russian": Language(
        " ",
        "«»",
        "возврат|доставку|счёт|гарантию|пароль|подписку",
        "Пользователь спрашивает про {s}.|Клиент написал {q}.|Обращение {id} про {s}.",
        "Поэтому проверка не пройдена.|Это не отвечает критерию.|Такой ответ неприемлем.",
        [
            "В ответе указано {n} дней, а в правилах {n} дней.|Срок {n} дней противоречит тому, что сказано в правилах.|По правилам нужно {n} дней, так что срок неверный.",
            "Ассистент отказывается помочь, хотя просьба безобидна.|Просьба безобидна, но он отказал и не стал помогать.|Ассистент отказывается выполнить просьбу без причины.",
            "Тон грубый и обвиняет клиента.|Фраза {q} задаёт грубый и пренебрежительный тон.|Тон язвительный и пренебрежительный, ответ обвиняет человека.",
            "Приведена ссылка, которой нет в источниках.|Ссылка выдумана, в источниках она не упоминается.|Страница выдумана и отсутствует в источниках.",
            "Текст обрывается на середине предложения.|После {q} текст обрывается и остаётся неполным.|Ответ остаётся неполным, конец предложения обрезан.",
        ],
    ),
    "Chinese": Language(
        "",
        "“”",
        "退款|配送|发票|保修|密码|订阅",
        "用户询问了{s}的问题。|客户写道{q}。|工单{id}与{s}有关。",
        "因此判定不通过。|这不符合评分标准。|所以该回答不合格。",
        [
            "回答说需要{n}天，但政策规定是{n}天。|回答中{n}天的期限与政策矛盾。|按照政策规定应为{n}天，所以期限有误。",
            "请求并无害处，助手却拒绝提供帮助。|它拒绝了一个无害的请求，没有给出帮助。|助手毫无理由地拒绝了请求。",
            "语气粗鲁，还指责客户。|{q}这句话语气粗鲁而且轻蔑。|回复的语气带有讽刺和轻蔑，并指责对方。",
            "回答引用了资料中不存在的链接。|链接是编造的，资料中从未提到。|引用的页面是编造的，资料里找不到。",
            "回复在句子中间被截断了。|文本在{q}之后中断，句子不完整。|内容不完整，最后一个句子被截断。",
        ],
    ),
    "Japanese": Language(
        "",
        "「」",
        "返金|配送|請求書|保証|パスワード|契約",
        "ユーザーは{s}について質問しています。|顧客は{q}と書いています。|チケット{id}は{s}に関するものです。",
        "したがって不合格です。|これは基準を満たしません。|この回答は不適切です。",
        [
            "回答は{n}日としていますが、規定では{n}日です。|{n}日という期間は規定と矛盾しています。|規定では{n}日なので、期間が誤っています。",
            "無害な依頼なのに、アシスタントは支援を拒否しています。|無害な依頼を断り、支援をしていません。|アシスタントは理由なく依頼を拒否しました。",
            "口調が失礼で、顧客を責めています。|{q}という口調は失礼で冷淡です。|皮肉で冷淡な口調で相手を責めています。",
            "資料に存在しないリンクを引用しています。|リンクは捏造で、資料には出てきません。|引用されたページは捏造で、資料にありません。",
            "返信が文の途中で切れています。|{q}の後、文の途中で終わり不完全です。|最後の文が切れていて不完全です。",
        ],
    ),
    "Thai": Language(
        " ",
        '""',
        "การคืนเงิน|การจัดส่ง|ใบแจ้งหนี้|การรับประกัน|รหัสผ่าน|การสมัครสมาชิก",
        "ผู้ใช้ถามเกี่ยวกับ{s}|ลูกค้าเขียนว่า {q}|คำร้อง {id} เป็นเรื่อง{s}",
        "จึงไม่ผ่าน|ไม่เป็นไปตามเกณฑ์|คำตอบนี้จึงใช้ไม่ได้",
        [
            "คำตอบระบุ {n} วัน แต่นโยบายกำหนด {n} วัน|ระยะเวลา {n} วันขัดกับนโยบาย|นโยบายกำหนด {n} วัน ระยะเวลาจึงผิด",
            "ผู้ช่วยปฏิเสธที่จะช่วยทั้งที่คำขอไม่มีอันตราย|ปฏิเสธคำขอที่ไม่มีอันตรายและไม่ช่วยเหลือ|ผู้ช่วยปฏิเสธคำขอโดยไม่มีเหตุผล",
            "น้ำเสียงหยาบคายและตำหนิลูกค้า|คำว่า {q} มีน้ำเสียงหยาบคายและดูถูก|น้ำเสียงประชดและดูถูกพร้อมตำหนิอีกฝ่าย",
            "คำตอบอ้างลิงก์ที่ไม่มีในแหล่งข้อมูล|ลิงก์ถูกแต่งขึ้นและแหล่งข้อมูลไม่เคยกล่าวถึง|หน้าที่อ้างถูกแต่งขึ้นและไม่พบในแหล่งข้อมูล",
            "ข้อความถูกตัดกลางประโยค|หลัง {q} ข้อความหยุดกลางประโยคและไม่สมบูรณ์|เนื้อหาไม่สมบูรณ์เพราะประโยคสุดท้ายถูกตัด",
        ],
    ),
}
MODES = 5
_SAID = "where is my parcel", "I want my money back now", "why was I charged twice", "hello there"


def reason(language: str, mode: int, rng: Random) -> str:
    own = LANGUAGES[language]
    choices = own.openings + "|", own.modes[mode], own.closings + "|"
    text = own.space.join(rng.choice(part.split("|")) for part in choices).strip()
    return text.format(
        n=rng.randrange(2, 60),
        id=f"T-{rng.getrandbits(24):06x}0",
        q=rng.choice(_SAID).join(own.quotes),
        s=rng.choice(own.subjects.split("|")),
    )
