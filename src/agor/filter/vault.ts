import { digest, randomHex } from '../../base/ids.ts';
import type { Log } from '../../base/log.ts';
import { KEY_WORD } from '../../base/redact.ts';
import type { Secret } from '../../model/secrets.ts';
import type { Task } from '../task.ts';

/** A credential for the daemon, and what the guest has in its place. */
export interface Token {
  real?: string;
  placeholder: string;
}

/** It keeps a JWT's claims, which an executor may read, and has a signature that no daemon accepts. */
function standInFor(real: string | undefined): Token {
  const claims = /^([\w-]+\.[\w-]+\.)[\w-]+$/.exec(real ?? '')?.[1] ?? '';
  return { real, placeholder: `${claims}fake_value_${randomHex(32)}` };
}

/** The real credentials of one task. They stay in this process, so their placeholders die with it. */
export class Vault {
  readonly session: Token;
  /** For the result of one of new Agor's requests. */
  readonly response: Token;
  /** The daemon makes a new one whenever the session is read. */
  readonly mcp = standInFor(undefined);
  /** The keys that the daemon has handed out, for the gate to put in. */
  readonly secrets: Secret[] = [];
  readonly #exposed: string[];
  readonly #log: Pick<Log, 'secrets'>;

  constructor(task: Pick<Task, 'token' | 'response'>, exposed: string[], log: Pick<Log, 'secrets'>) {
    this.session = standInFor(task.token);
    this.response = standInFor(task.response?.token);
    this.#exposed = exposed;
    this.#log = log;
  }

  isExposed(name: string): boolean {
    return this.#exposed.includes(name);
  }

  /** Returns what the guest gets in place of a key. */
  hold(name: string, given: string, bindings: Omit<Secret, 'name'>[]): string {
    const value = given.trim();
    if (value === '' || value === KEY_WORD || this.isExposed(name)) return given;
    const placeholder = `fake_value_${digest(this.mcp.placeholder, name, value, JSON.stringify(bindings))}`;
    if (!this.secrets.some((secret) => secret.placeholder === placeholder)) {
      this.#log.secrets.hide(value);
      this.secrets.push(...bindings.map((binding) => ({ ...binding, name, value, placeholder })));
    }
    return placeholder;
  }

  /** The daemon may quote a token, as in an error. */
  withoutTokens(text: string): string {
    const tokens = [this.session, this.response, this.mcp];
    return tokens.reduce((rest, { real, placeholder }) => (real ? rest.replaceAll(real, placeholder) : rest), text);
  }

  /** The payload as the guest gets it. */
  payloadFor({ payload, token, response }: Task): Task['payload'] {
    const { executorResponse } = payload;
    return {
      ...payload,
      ...(token !== undefined && { sessionToken: this.session.placeholder }),
      ...(response && { executorResponse: { ...executorResponse, token: this.response.placeholder } }),
    };
  }
}
