import { isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { asFailure, errorCode, errorText } from '../base/failure.ts';
import { Redactor } from '../base/redact.ts';
import { appPorts, type PublishedPort } from '../model/apps.ts';
import { findRule, type GatePlan, parseTarget } from '../model/rules.ts';
import { storedHosts } from '../model/stored-rules.ts';
import { addressesOf, connectDirectly, isNear } from '../net/addresses.ts';
import { connectTo } from '../net/connect.ts';
import type { Scheme } from '../net/host-proxy.ts';
import { proxyFor, type Target } from '../net/host-proxy.ts';
import { bareHost, formatHostPort, isLocalhost, isThisHost, withBrackets } from '../net/hosts.ts';
import { tunnelThrough } from '../net/proxy-tunnel.ts';
import { joinStreams } from '../net/streams.ts';
import { passOver } from '../protocol/debug.ts';
import { type ApprovalOptions, Approvals } from './approvals.ts';
import { authorityOf, type Certificate, certificateFor } from './certificate.ts';
import { type Denial, explainClosed, explainDenial, explainRefused } from './denial.ts';
import type { Handler } from './handler.ts';
import { NetLog } from './net-log.ts';
import { serveTunnel } from './serve.ts';

export interface GateOptions extends GatePlan, ApprovalOptions {
  logFile?: string;
  /** The first that matches a request gets it. */
  handlers: Handler[];
  /** Values that must not reach the log, even if the guest writes them into a host's name. */
  hidden: (string | undefined)[];
  onEvent?(event: GateEvent): void;
}

/** What a user may need to put right. `entry` is the rule that would allow it. */
export type GateEvent = { entry: string } | { refusedKey: string; host: string } | { advice: string };

/** Why a connection was not made, as the guest is told. */
export interface Refusal {
  status: number;
  message: string;
  /** The system's own, if the host could not connect. */
  code?: string;
}

const MOST_DENIALS_SAID = 100;
/** How a dial fails on a host that gets out only by a proxy. Few programs show the reason for a 502. */
const NO_WAY_OUT = /^(ENOTFOUND|EAI_AGAIN|ENETUNREACH|EHOSTUNREACH|ETIMEDOUT|timed out)$/;
const PROXY_ADVICE =
  "If that takes a proxy, set HTTPS_PROXY and HTTP_PROXY for Agor's daemon, or in your shell. One that only git or a package manager was told of is not used.";
export const BAD_TARGET: Refusal = { status: 400, message: 'agor-sandbox: that is not a host and a port.' };

/** All traffic out of one job. It decides each connection by the rules as they are now, and logs it. */
export class Gate {
  readonly #options: GateOptions;
  readonly #log: NetLog;
  readonly #approvals: Approvals;
  readonly #secrets = new Redactor();
  readonly #said = new Set<string>();
  readonly #sending = new Set<Duplex>();
  readonly #ofApp = new Set<number>();
  #hasAdvisedProxy = false;

  constructor(options: GateOptions) {
    this.#options = options;
    this.#log = new NetLog(options.logFile, options.direct !== undefined);
    this.#approvals = new Approvals({ ...options, say: (message) => this.advise(message) });
    this.#secrets.hide(...options.hidden.map((value) => value?.toLowerCase()));
  }

  #storedHosts(): string[] {
    try {
      return storedHosts(this.#options.stateDir, this.#options.repos);
    } catch (error) {
      this.sayOnce(asFailure(error).message);
      return [];
    }
  }

  authoritiesFor(target: Target): string[] {
    return (this.#options.authorities ?? []).filter(({ hosts }) => findRule(hosts, target)).map(({ file }) => file);
  }

  handlerFor(target: Target, scheme: Scheme): Handler | undefined {
    return this.#options.handlers.find((handler) => handler.matches(target, scheme));
  }

  async certificateFor({ host }: Target): Promise<Certificate> {
    const { stateDir } = this.#options;
    return certificateFor(stateDir, await authorityOf(stateDir), host);
  }

  /** Whether a guest that has other ways out should try those first. */
  leavesToBackend(asked: string): boolean {
    const { rules, direct = [], closed = [] } = this.#options;
    const target = parseTarget(asked);
    if (!target || this.#hasHandler(target) || findRule(closed, target) || this.#isForApp(target)) return false;
    if (findRule(direct, target) || this.#serverAt(target)) return true;
    return !findRule([...rules, ...this.#storedHosts(), ...this.#approvals.granted], target);
  }

  /** Agor's executor dials its daemon directly, whatever proxy is set. */
  takesProxy(target: Target): boolean {
    return findRule(this.#options.servers, target) === undefined && !this.#isForApp(target);
  }

  /** Comes before `judge`. Where `--ask` covers a target that no rule allows, it waits for the answer. */
  async consult(target: Target): Promise<void> {
    const { ask, closed = [] } = this.#options;
    // A name with a secret in it must not be shown to anybody, or approved unseen.
    if (!ask || this.#isAllowed(target) || findRule(closed, target) || this.#shown(target.host) !== target.host) return;
    await this.#approvals.ask(target);
  }

  /** Denies a target that no rule allows. Its addresses are judged only when it is opened. */
  judge(target: Target): Refusal | undefined {
    if (findRule(this.#options.closed ?? [], target)) return this.#deny(target, explainClosed(target));
    if (this.#isAllowed(target)) return undefined;
    const why = this.#approvals.whyRefused(target);
    return this.#deny(target, why ? explainRefused(target, why) : explainDenial(target, target));
  }

  /**
   * For plain HTTP, the socket leads to the host's own proxy if there is one.
   * `isOwn` is for a connection that a handler makes for itself, to an address that the operator named.
   */
  async open(target: Target, scheme: Scheme = 'https', isOwn = false): Promise<Socket | Refusal> {
    if (!isOwn) await this.consult(target);
    const refusal = isOwn ? undefined : this.judge(target);
    if (refusal) return refusal;
    if (!isOwn && this.#isForApp(target)) return this.#openApp(target);
    const { host, port } = target;
    const server = isOwn ? formatHostPort(target) : this.#serverAt(target);
    const rule = server ?? this.#ruleFor(target) ?? null;
    let socket: Socket | undefined;
    const logAllowed = () => this.#log.add({ host: this.#shown(host), port, verdict: 'allowed', rule }, () => socket);
    let end: (() => void) | undefined;
    let proxy: URL | undefined;
    try {
      proxy = this.takesProxy(target) ? proxyFor(target, scheme) : undefined;
      const addresses = proxy ? [] : await addressesOf(host);
      const isClosedHere = findRule(this.#options.closed ?? [], { host: 'localhost', port }) !== undefined;
      if (!isOwn && isClosedHere && addresses.some(isNear)) return this.#deny(target, explainClosed(target));
      const isNamed = (address: string) => this.#ruleFor(target, { host: withBrackets(address), port }) !== undefined;
      const isTrusted = server !== undefined || isThisHost(host) || isIP(bareHost(host)) !== 0;
      const usable = addresses.filter((address) => isTrusted || !isNear(address) || isNamed(address));
      if (addresses[0] !== undefined && usable.length === 0) {
        return this.#deny(target, explainDenial(target, { host: withBrackets(addresses[0]), port }));
      }
      end = logAllowed();
      // These very addresses, so that a second answer from DNS cannot differ from the one judged.
      if (!proxy) socket = await connectTo(usable, port);
      else if (scheme === 'http') socket = await connectDirectly(proxy.href);
      else socket = await tunnelThrough(proxy, target);
      return socket.once('close', end);
    } catch (error) {
      (end ?? logAllowed())();
      const code = errorCode(error);
      const cause = code ?? errorText(error);
      const way = proxy ? ` through its proxy ${proxy.host}` : '';
      const what = `${formatHostPort(target)} is allowed, but the host cannot reach it${way} (${cause}).`;
      if (this.takesProxy(target) && !proxy && NO_WAY_OUT.test(cause) && !this.#hasAdvisedProxy) {
        this.#hasAdvisedProxy = true;
        this.advise(`${this.#shown(what)} ${PROXY_ADVICE}`);
      }
      return { status: 502, code, message: `agor-sandbox: ${what}` };
    }
  }

  /** Carries a CONNECT. `accept` tells the guest that it is open, and returns the guest's side. */
  async tunnel(asked: string, accept: () => Duplex | undefined): Promise<Refusal | undefined> {
    const target = parseTarget(asked);
    if (!target) return BAD_TARGET;
    if (this.#hasHandler(target)) {
      const guest = accept();
      return guest && void (await serveTunnel(this, target, guest));
    }
    const opened = await this.open(target);
    if ('status' in opened) return opened;
    const guest = accept();
    if (guest) this.join(guest, opened);
    else opened.destroy();
    return undefined;
  }

  join(guest: Duplex, far: Duplex): void {
    joinStreams(guest, this.sending(far));
  }

  /** Counts `far` among what carries the guest's bytes to a server. */
  sending<Far extends Duplex>(far: Far): Far {
    if (!far.destroyed) this.#sending.add(far.once('close', () => this.#sending.delete(far)));
    return far;
  }

  /** Whether bytes of the guest wait here for a server that is slow to take them. */
  isSending(): boolean {
    return [...this.#sending].some((far) => far.writableLength > 0);
  }

  report(event: GateEvent): void {
    this.#options.onEvent?.(event);
  }

  /** As a sentence of its own, where nobody gathers events. */
  advise(advice: string): void {
    if (this.#options.onEvent) this.report({ advice });
    else this.sayOnce(advice);
  }

  close(): void {
    this.#log.close();
  }

  #isAllowed(target: Target): boolean {
    return (this.#serverAt(target) ?? this.#ruleFor(target)) !== undefined || this.#isForApp(target);
  }

  #serverAt(target: Target): string | undefined {
    const { servers, keyHosts = [] } = this.#options;
    return findRule([...servers, ...keyHosts], target);
  }

  /** Those of the branch's app, as it is now. */
  #appPorts(): PublishedPort[] {
    const ports = appPorts(this.#options.stateDir, this.#options.appIn);
    for (const { port } of ports) this.#ofApp.add(port);
    return ports;
  }

  /** An app chooses its own ports, so it never takes the place of a server that a rule names. */
  #isForApp(target: Target): boolean {
    if (!isLocalhost(target.host) || this.#serverAt(target) || this.#ruleFor(target)) return false;
    this.#appPorts();
    return this.#ofApp.has(target.port);
  }

  async #openApp({ host, port }: Target): Promise<Socket | Refusal> {
    const url = this.#appPorts().find((each) => each.port === port)?.url;
    const socket = url && (await connectDirectly(url).catch(passOver("the branch's app")));
    if (!socket) return { status: 502, code: 'ECONNREFUSED', message: "agor-sandbox: the branch's app has stopped." };
    const end = this.#log.add({ host, port, verdict: 'allowed', rule: 'app' }, () => socket);
    return socket.once('close', end);
  }

  #hasHandler(target: Target): boolean {
    return (this.handlerFor(target, 'https') ?? this.handlerFor(target, 'http')) !== undefined;
  }

  /** `at` is the target, or one of its addresses. The stored rules are read from their file only if it comes to them. */
  #ruleFor(target: Target, at = target): string | undefined {
    const { rules, alsoOpen = [] } = this.#options;
    return (
      findRule(rules, at) ??
      findRule([...this.#storedHosts(), ...this.#approvals.granted, ...(this.#hasHandler(target) ? alsoOpen : [])], at)
    );
  }

  #shown(host: string): string {
    return this.#secrets.redact(host);
  }

  #deny(target: Target, { toGuest, toUser, entry, needs }: Denial): Refusal {
    const denied = { host: this.#shown(target.host), port: target.port };
    this.#log.add({ ...denied, verdict: 'denied', rule: null, needs: needs && this.#shown(needs) });
    const refusal = { status: 403, message: `agor-sandbox: ${this.#shown(toGuest)}` };
    if (toUser === undefined || findRule(this.#options.quiet ?? [], target)) return refusal;
    if (entry) {
      this.report({ entry: this.#shown(entry) });
      this.sayOnce(this.#shown(toUser));
    } else {
      this.advise(this.#shown(toUser));
    }
    return refusal;
  }

  sayOnce(message: string): void {
    if (this.#said.has(message) || this.#said.size >= MOST_DENIALS_SAID) return;
    this.#said.add(message);
    this.#options.say(message);
  }
}
