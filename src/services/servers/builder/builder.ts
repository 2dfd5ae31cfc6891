import type { Stats } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { isAbsolute, join } from 'node:path';
import { inheritedEnv } from '../../../base/host-env.ts';
import { warn } from '../../../base/output.ts';
import { contains, tryLstat } from '../../../base/paths.ts';
import { Redactor } from '../../../base/redact.ts';
import { lastWords } from '../../../base/spawn.ts';
import { findHidden } from '../../../repo/hidden.ts';
import type { Settings } from '../../../settings/settings.ts';
import type { Job } from '../jobs.ts';
import { runProgram } from '../program.ts';
import { failed, forbidden, Refusal } from '../refusal.ts';
import { copyContext, readSmallFile } from './context.ts';
import { baseImages, withoutSyntaxLine } from './dockerfile.ts';
import type { BuildChoices, Engine } from './engine.ts';
import { type Pinned, pinInside, withPinned } from './pinned.ts';
import { parseReference, type Reference } from './reference.ts';

const MOST_IMAGES = 100;
/** Of a build's output, this much of the end is in its reply. */
const SHOWN_OUTPUT = 32 * 1024;

export interface BuildFields {
  tag: string;
  image_id?: string;
  destination?: string;
  output?: string;
  note?: string;
}

export interface BuildRequest extends BuildChoices {
  context_dir: string;
  dockerfile: string;
}

/** The folders that a build may read, as real paths. */
export interface Sources {
  workspace?: string;
  /** Where the provisioner puts repositories. */
  deliverTo?: string;
}

export interface Image {
  tag: string;
  id: string;
  created: string;
}

/** The engine's own words may name the user's login, proxy or files, so the caller gets only their kind. */
function registryTrouble(said: string): string {
  if (/unauthori[sz]ed|authentication|denied/i.test(said)) return "the registry refused the host's login";
  if (/manifest unknown|not found/i.test(said)) return 'the registry does not have it';
  return /dial tcp|connection|no such host|x509/i.test(said) ? 'the registry cannot be reached' : "see the host's log";
}

/** Builds and pushes for one caller, and knows only the images that it built. */
export class Builder {
  readonly images = new Map<string, Image>();
  readonly #engine: Engine;
  readonly #settings: Settings;
  readonly #sources: Sources;

  constructor(engine: Engine, settings: Settings, sources: Sources) {
    this.#engine = engine;
    this.#settings = settings;
    this.#sources = sources;
  }

  #run(argv: string[], { abort }: Job<BuildFields>, onOutput?: (stream: string, chunk: Buffer) => void) {
    return runProgram(argv, {
      env: { ...inheritedEnv(), ...this.#engine.env },
      cwd: this.#engine.scratch,
      abort,
      onOutput,
      buffer: onOutput === undefined,
    });
  }

  /** A build's output, without the host's paths or anything that looks like a credential. */
  logOf(job: Job<BuildFields>): string {
    const { home } = this.#settings;
    const log = job.log.replaceAll(this.#engine.scratch, '[builder]');
    return new Redactor().redact(home.length > 1 ? log.replaceAll(`${home}/`, '~/') : log);
  }

  imageNamed(tag: string): Image {
    const image = this.images.get(parseReference(tag)?.full ?? '');
    if (image) return image;
    throw new Refusal(404, 'not_found', `You have built no image named ${tag} in this run. Build it first.`);
  }

  async #pull(job: Job<BuildFields>, image: Reference): Promise<void> {
    job.write(`Pulling ${image.full}\n`);
    const result = await this.#run(this.#engine.pull(image), job);
    if (result.code === 0) return;
    warn(new Redactor().redact(`pulling ${image.full} failed: ${lastWords(result)}`));
    throw failed(`${image.full} could not be pulled: ${registryTrouble(result.stderr)}.`);
  }

  async #keep(job: Job<BuildFields>, key: string, id: string): Promise<void> {
    const replaced = this.images.get(key)?.id;
    this.images.set(key, { tag: job.state.tag, id, created: new Date().toISOString() });
    job.state.image_id = id;
    const isUnused = replaced && ![...this.images.values()].some((image) => image.id === replaced);
    if (isUnused) await this.#run(this.#engine.remove(replaced), job);
  }

  async build(job: Job<BuildFields>, request: BuildRequest): Promise<void> {
    const { context_dir: contextDir, dockerfile } = request;
    const { workspace, deliverTo } = this.#sources;
    if (workspace === undefined) throw forbidden('This builder has no workspace, so there is nothing to build from.');
    const key = parseReference(job.state.tag)?.full ?? '';
    if (this.images.size >= MOST_IMAGES && !this.images.has(key)) {
      throw new Refusal(409, 'too_many_images', `A run may keep ${MOST_IMAGES} images. Reuse one of their tags.`);
    }
    const folder = join(this.#engine.scratch, job.state.id);
    // Under a fixed name, since buildah hands a file that ends in ".in" to the host's C preprocessor.
    const files = {
      dockerfile: join(folder, 'Dockerfile'),
      context: join(folder, 'context'),
      idFile: join(folder, 'id'),
    };
    const { hide } = this.#settings;
    const hidden = hide.length > 0 ? findHidden(workspace, hide, () => true).map(tryLstat) : [];
    const isHidden = ({ dev, ino }: Stats) => hidden.some((stats) => stats?.dev === dev && stats.ino === ino);
    const readDockerfile = async (file: Pinned) => {
      if (isHidden(await file.handle.stat())) throw forbidden('That file is hidden from the sandbox.');
      return readSmallFile(file, 'dockerfile');
    };
    const rootOf = (path: string) => (deliverTo && contains(deliverTo, path) ? deliverTo : workspace);
    await mkdir(folder);
    try {
      const images = await withPinned(pinInside(rootOf(contextDir), contextDir, 'context_dir'), async (context) => {
        const path = isAbsolute(dockerfile) ? dockerfile : join(contextDir, dockerfile);
        const read = withPinned(pinInside(rootOf(path), path, 'dockerfile'), readDockerfile);
        const text = withoutSyntaxLine(await read);
        const bases = baseImages(text, request.build_args, this.#settings);
        await Promise.all([
          writeFile(files.dockerfile, text),
          copyContext(context, files.context, job.abort, isHidden),
        ]);
        return bases;
      });
      for (const image of images) await this.#pull(job, image);
      const { code } = await this.#run(this.#engine.build(files, request), job, (_, chunk) =>
        job.write(chunk.toString()),
      );
      if (code !== 0) throw failed(`The build failed: ${lastWords({ stdout: '', stderr: this.logOf(job) }, 6)}`);
      job.state.output = this.logOf(job).slice(-SHOWN_OUTPUT);
      await this.#keep(job, key, (await readFile(files.idFile, 'utf8')).trim().replace('sha256:', ''));
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  }

  async push(job: Job<BuildFields>, { id }: Image, destination: Reference): Promise<void> {
    let said = '';
    const isPushed = await this.#engine.push(id, destination, async (argv) => {
      const result = await this.#run(argv, job);
      said = lastWords(result);
      return result.code === 0;
    });
    if (isPushed) return;
    warn(new Redactor().redact(`pushing ${destination.full} failed: ${said}`));
    throw failed(`${destination.full} could not be pushed: ${registryTrouble(said)}.`);
  }
}
