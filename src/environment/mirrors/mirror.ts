import * as z from 'zod/mini';
import { type HostPort, isWebUrl, urlHostPort } from '../../net/hosts.ts';
import type { HomeFile } from '../../protocol/job.ts';

/*
 * The package registries that the host's own tools are set to use. Their addresses are passed on, and the preferences
 * that decide what is installed or locked. What the host has in a file stays in a file where a project can set it too,
 * since a variable would outrank the project.
 */

export interface Mirror {
  hosts: HostPort[];
  env?: Record<string, string>;
  files?: HomeFile[];
  /** Its files are needed even with no mirror. */
  hasPreferences?: boolean;
  /** The file of authorities that the manager is set to trust. */
  caFile?: string;
}

/** Reads the first of these files that exists. */
export type Read = <T>(
  paths: (string | undefined)[],
  parse: (text: string) => unknown,
  schema: z.ZodMiniType<T>,
) => T | undefined;

export function inConfigHome(env: NodeJS.ProcessEnv, path: string): string {
  return `${env.XDG_CONFIG_HOME || '~/.config'}/${path}`;
}

export function withoutLogin(url: string): string {
  return url.replace(/(?<=:\/\/)[^/\s]*@/, '');
}

export const address = z.pipe(z.string(), z.transform(withoutLogin));

export function hostsOf(addresses: (string | undefined)[]): HostPort[] {
  const urls = addresses.map((url = '') => url.replace(/^sparse\+/, ''));
  return urls.filter(isWebUrl).map(urlHostPort);
}

export function isUsed({ hosts, hasPreferences = false }: Mirror): boolean {
  return hosts.length > 0 || hasPreferences;
}

export function together(...mirrors: Mirror[]): Mirror {
  const used = mirrors.filter(isUsed);
  return {
    hasPreferences: used.some(({ hasPreferences }) => hasPreferences),
    hosts: used.flatMap(({ hosts }) => hosts),
    env: Object.assign({}, ...used.map(({ env }) => env)),
    files: used.flatMap(({ files = [] }) => files),
  };
}
