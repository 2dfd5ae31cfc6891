import { isIP } from 'node:net';
import { asFailure } from '../base/failure.ts';
import { findRule, type GatePlan } from '../model/rules.ts';
import { changeRules } from '../model/stored-rules.ts';
import { addressesOf, isPrivate } from '../net/addresses.ts';
import type { Target } from '../net/host-proxy.ts';
import { bareHost, isThisHost } from '../net/hosts.ts';
import { PRESETS, ruleFor } from '../settings/presets.ts';
import { isCloudMetadata } from './denial.ts';

/* `--ask`: a connection that no rule allows waits while a person decides. */

export type Answer = 'once' | 'remember' | 'no';

/** Asks whether to open these hosts. Once `signal` is aborted it takes the question back, and gives no answer. */
export type Approver = (hosts: string[], signal: AbortSignal) => Promise<Answer | undefined>;

export const ANSWER_MS = 120_000;
/** A guest must not be able to bury a conversation in prompts. */
const MOST_QUESTIONS = 20;

export interface ApprovalOptions extends Pick<GatePlan, 'ask' | 'repos'> {
  stateDir: string;
  approver?: Approver;
  /** Hosts that a tool dials by itself. Their denial is only logged, and only a pattern that names one asks about it. */
  quiet?: string[];
  say(message: string): void;
}

interface Question {
  /** The rules that a yes adds. */
  hosts: string[];
  /** It matched only `*`, which stands for no server of a private network. */
  mustBePublic: boolean;
}

function isPublicName(host: string): boolean {
  return host.includes('.') && !isIP(bareHost(host)) && !isThisHost(host) && !isCloudMetadata(host);
}

function questionFor(target: Target, { ask = [], quiet = [] }: ApprovalOptions): Question | undefined {
  const { host, port } = target;
  const named = findRule(ask, target);
  if (!named && !(ask.includes('*') && isPublicName(host) && !findRule(quiet, target))) return undefined;
  if (named?.endsWith(`:${port}`)) return { hosts: [`${host}:${port}`], mustBePublic: false };
  // A registry needs all the hosts of its preset.
  const others = (PRESETS[ruleFor(`${host}:443`)] ?? []).filter(
    (other) => other !== host && (ask.includes('*') || findRule(ask, { host: other, port })),
  );
  return { hosts: [host, ...others], mustBePublic: !named };
}

/** One job's questions. Each is asked once, and its answer holds until the job ends. */
export class Approvals {
  readonly granted: string[] = [];
  /** Why a host stays closed although it was asked about, by its rule. */
  readonly #refused = new Map<string, string>();
  readonly #asked = new Map<Question, Promise<void>>();
  readonly #options: ApprovalOptions;

  constructor(options: ApprovalOptions) {
    this.#options = options;
  }

  /** For a target that no rule allows. It resolves once that is settled, either way. */
  ask(target: Target): Promise<void> | undefined {
    const { approver } = this.#options;
    const earlier = [...this.#asked].find(([{ hosts }]) => findRule(hosts, target));
    if (earlier || !approver || this.#asked.size >= MOST_QUESTIONS) return earlier?.[1];
    const question = questionFor(target, this.#options);
    if (!question) return undefined;
    const settled = this.#settle(question, target, approver).catch((error) =>
      this.#options.say(asFailure(error).message),
    );
    this.#asked.set(question, settled);
    return settled;
  }

  whyRefused(target: Target): string | undefined {
    return this.#refused.get(findRule([...this.#refused.keys()], target) ?? '');
  }

  async #settle({ hosts, mustBePublic }: Question, { host }: Target, approver: Approver): Promise<void> {
    const answer = await approver(hosts, AbortSignal.timeout(ANSWER_MS));
    if (answer === undefined) return;
    if (answer === 'no') {
      for (const each of hosts) this.#refused.set(each, 'the user was asked, and said no. Do without it.');
      return;
    }
    // Only now, since a lookup would carry the name out.
    if (mustBePublic && (await addressesOf(host).catch(() => [])).some(isPrivate)) {
      const why = `it is on a private network, which \`--ask '*'\` does not cover. It needs a rule or a pattern that names it.`;
      this.#refused.set(host, why);
      return this.#options.say(`${host} stays closed: ${why}`);
    }
    this.granted.push(...hosts);
    const {
      stateDir,
      repos: [repo],
    } = this.#options;
    if (answer === 'remember' && repo !== undefined)
      await changeRules(
        stateDir,
        hosts.map((each) => ({ host: each, repo })),
        true,
      );
  }
}
