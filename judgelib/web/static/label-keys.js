export const PAUSE_MS = 800; // after 1, in which 0 may still make it 10

/** The character that a key stands for, on any layout. AZERTY has minus where the 6 is. */
export function characterOf({ key, code }, hasNegatives) {
  if (/^[a-z\d]$/i.test(key) || (key === "-" && hasNegatives)) return key.toLowerCase();
  if (/^(Digit|Numpad)\d$/.test(code)) return code.at(-1);
  if (key === "," || code === "NumpadDecimal") return ".";
  const isOtherAlphabet = code.startsWith("Key") && /^\P{ASCII}+$/u.test(key);
  return (isOtherAlphabet ? code.at(-1) : key).toLowerCase();
}

/** Gathers the characters of a key such as 10, -2 or 0.5. It waits only if more could follow. */
export class Typing {
  #text = "";
  #keys = [];
  #timer;

  constructor({ choose, tell }) {
    Object.assign(this, { choose, tell });
  }

  get isUnderWay() {
    return this.#text !== "";
  }

  /** Whether the character begins one of these keys. */
  begin(character, keys) {
    this.#keys = keys;
    return this.add(character);
  }

  /** Whether it carries on what was typed. */
  add(character) {
    const text = (this.#text + character).replace(/^(-?)\./, (_, sign) => `${sign}0.`);
    const fitting = this.#keys.filter((key) => key.startsWith(text));
    if (!fitting.length) return false;
    this.cancel();
    this.#text = text;
    if (fitting.every((key) => key === text)) {
      this.end();
    } else {
      this.tell(`${text}… Type the rest, or press Enter.`);
      if (this.#key) this.#timer = setTimeout(() => this.end(), PAUSE_MS);
    }
    return true;
  }

  /** Whether what was typed is a whole key, or nothing. */
  end() {
    if (!this.isUnderWay) return true;
    const [key, text] = [this.#key, this.#text];
    this.cancel();
    if (key) this.choose(key);
    else this.tell(`${text} is not a label.`);
    return Boolean(key);
  }

  cancel() {
    clearTimeout(this.#timer);
    this.#text = "";
  }

  get #key() {
    return this.#keys.find((key) => key === this.#text || Number(key) === Number(this.#text));
  }
}
