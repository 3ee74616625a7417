import { types } from 'node:util';

interface StatusFields {
  status?: unknown;
  statusCode?: unknown;
}

/** Goes by the tag, because the first mention of the global `Response` makes Node load all of undici. */
export function isResponse(value: unknown): value is Response {
  return typeof value === 'object' && value !== null && Reflect.get(value, Symbol.toStringTag) === 'Response';
}

/**
 * The status of a fetch `Response`, or of the response behind an error from axios, got, ky or http-errors.
 * Any other value has none, even if it has a `status` field.
 */
export function httpStatusOf(valueOrError: unknown): number | undefined {
  if (typeof valueOrError !== 'object' || valueOrError === null) return undefined;
  if (isResponse(valueOrError)) return valueOrError.status;
  if (!(valueOrError instanceof Error || types.isNativeError(valueOrError))) return undefined;
  const { response, status, statusCode } = valueOrError as StatusFields & { response?: StatusFields | null };
  return [response?.status, response?.statusCode, status, statusCode].find(explainsAnError);
}

/** A lower number is a process's exit status, or belongs to a good response whose body was then cut off. */
function explainsAnError(status: unknown): status is number {
  return typeof status === 'number' && status >= 300 && status <= 599;
}
