const HIDDEN = '[redacted]';
/** A shorter value is likelier to be an ordinary word than a secret. */
const SHORTEST_SECRET = 6;

/** Secrets that the launcher is never told, such as provider keys that the executor fetches from the daemon. */
const SECRET_SHAPES = [
  /\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}/g,
  /\b(?:sk-|gh[pousr]_|github_pat_|glpat-|AIza|xox[abp]-)[\w-]{16,}/g,
  /(?<=\bBearer )[\w.~+/=-]{12,}/g,
  /(?<=:\/\/)[^\s/:@]{1,256}:[^\s/@]{1,512}(?=@)/g,
];

export class Redactor {
  #secrets: string[] = [];

  hide(...values: (string | undefined)[]): void {
    // Output is redacted line by line, and often quotes JSON.
    const forms = values.flatMap((value) =>
      value ? [...value.split(/\r?\n/), JSON.stringify(value).slice(1, -1)] : [],
    );
    const all = new Set([...this.#secrets, ...forms.filter((form) => form.length >= SHORTEST_SECRET)]);
    this.#secrets = [...all].sort((a, b) => b.length - a.length);
  }

  redact(text: string): string {
    const withoutKnown = this.#secrets.reduce((rest, secret) => rest.replaceAll(secret, HIDDEN), text);
    return SECRET_SHAPES.reduce((rest, shape) => rest.replace(shape, HIDDEN), withoutKnown);
  }
}
