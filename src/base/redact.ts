const HIDDEN = '[redacted]';
/** A shorter value is likelier to be an ordinary word than a secret. */
const SHORTEST_SECRET = 6;
const LONGEST_SHAPE = 8192;

/** What a user saves in Agor in place of a key. It stands for the secret of whichever host it is sent to. */
export const KEY_WORD = 'agor-sandbox';

/** Secrets that the launcher is never told, such as provider keys that the executor fetches from the daemon. */
const SECRET_SHAPES = [
  /\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}/g,
  /\b(?:sk-|gh[pousr]_|github_pat_|glpat-|AIza|xox[abp]-)[\w-]{16,}/g,
  /(?<=\bBearer )[\w.~+/=-]{12,}/g,
  /(?<=:\/\/)[^\s/:@]{0,256}:[^\s/@]{1,512}(?=@)/g,
];

export function hideShapes(text: string, isKept?: (found: string) => boolean): string {
  const hide = (found: string) => (isKept?.(found) ? found : HIDDEN);
  return SECRET_SHAPES.reduce((rest, shape) => rest.replace(shape, hide), text);
}

function escapeRegExp(text: string): string {
  return text.replace(/[^\w\s]/g, (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, '0')}`);
}

export class Redactor {
  #secrets: string[] = [];

  hide(...values: (string | undefined)[]): void {
    // Output is redacted line by line, and often quotes JSON.
    const forms = values.flatMap((value) =>
      value ? [...value.split(/\r?\n/), JSON.stringify(value).slice(1, -1)] : [],
    );
    // That word is our own name, so hiding it, or a part of it, would garble every command that we suggest.
    const secrets = forms.filter((form) => form.length >= SHORTEST_SECRET && !KEY_WORD.includes(form));
    const all = new Set([...this.#secrets, ...secrets]);
    this.#secrets = [...all].sort((a, b) => b.length - a.length);
  }

  /** Where a text that is still growing can be cut with no secret across the cut, whatever follows. */
  safeCut(text: string): number {
    const known = this.#secrets.map((secret) => new RegExp(escapeRegExp(secret), 'g'));
    const found = [...known, ...SECRET_SHAPES].flatMap((pattern) => [...text.matchAll(pattern)]);
    let cut = Math.max(0, text.length - Math.max(LONGEST_SHAPE, this.#secrets[0]?.length ?? 0));
    for (const { index, 0: secret } of found.sort((a, b) => b.index - a.index)) {
      // What comes just before a secret is part of its shape.
      if (index - 8 < cut && cut < index + secret.length) cut = Math.max(0, index - 8);
    }
    return cut;
  }

  redact(text: string): string {
    return hideShapes(this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text));
  }
}

/** The values of those variables whose names suggest a secret. */
export function secretValues(variables: Record<string, string | undefined>): (string | undefined)[] {
  return Object.entries(variables).flatMap(([name, value]) =>
    /TOKEN|SECRET|PASSW|CREDENTIAL|KEY$/i.test(name) ? [value] : [],
  );
}
