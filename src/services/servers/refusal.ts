type Status = 400 | 403 | 404 | 409 | 413 | 422 | 429 | 500;

/** An error that the caller may read. Any other error stays in the server's log, since it may name host paths. */
export class Refusal extends Error {
  readonly status: Status;
  /** The answer's `error`, for programs. */
  readonly kind: string;

  constructor(status: Status, kind: string, detail: string) {
    super(detail);
    this.status = status;
    this.kind = kind;
  }
}

export const forbidden = (detail: string) => new Refusal(403, 'forbidden', detail);
export const invalid = (detail: string) => new Refusal(400, 'invalid_request', detail);
/** The request was sound, and the work failed. */
export const failed = (detail: string) => new Refusal(422, 'failed', detail);

export const INTERNAL = "The service failed. The cause is in the host's log.";
