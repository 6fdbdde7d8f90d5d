# Paths, and response schemas that have no pydantic model. openapi.py generates the other schemas.
openapi: 3.1.0
info:
  title: Hearth
  description: >-
    What a Hearth hub offers to devices on its network. A gadget with no field for a key may put /d/TOKEN
    ahead of any path under /v1.
security: [{device: []}]
paths:
  /healthz:
    get:
      operationId: health
      summary: Whether the hub can take a turn
      security: []
      responses:
        "200": {description: It can., content: {application/json: {schema: {$ref: Health}}}}
        "503": {description: It cannot., content: {application/json: {schema: {$ref: Error}}}}
  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics, over TLS or loopback
      security: [{metrics: []}]
      responses: {"200": {description: The metrics., content: {text/plain: {}}}}
  /v1/openapi.json:
    get:
      operationId: describe
      summary: This description
      responses: {"200": {description: OpenAPI 3.1., content: {application/json: {}}}}
  /v1/models:
    get:
      operationId: listModels
      summary: The model names. Any name works, and `echo` tests a link.
      responses: {"200": {description: The names., content: {application/json: {schema: {$ref: Models}}}}}
  /v1/chat/completions:
    post:
      operationId: chat
      summary: A turn from text to text
      requestBody: {required: true, content: {application/json: {schema: {$ref: Chat}}}}
      responses:
        "200":
          description: A turn that fails answers 200 too, with a sentence to speak and `hearth.error`.
          headers: {X-Hearth-Error: {schema: {$ref: Code}}}
          content:
            application/json: {schema: {$ref: Completion}}
            text/event-stream: {schema: {type: string, description: "With `stream`: OpenAI's chunks, then [DONE]."}}
  /v1/audio/transcriptions:
    post:
      operationId: transcribe
      summary: Speech to text
      requestBody:
        required: true
        content: {multipart/form-data: {schema: {allOf: [{$ref: Upload}, {$ref: Transcription}]}}}
      responses:
        "200": {description: What was said., content: {application/json: {schema: {$ref: Heard}}, text/plain: {}}}
  /v1/audio/speech:
    post:
      operationId: speak
      summary: Text to speech
      requestBody: {required: true, content: {application/json: {schema: {$ref: Speech}}}}
      responses: {"200": {description: "The sound, at 24 kHz.", content: {audio/*: {}}}}
  /v1/turn:
    post:
      operationId: turn
      summary: A turn from a recording to a spoken answer
      parameters:
        - {name: format, in: query, schema: {$ref: TurnOptions/properties/format}}
        - {name: rate, in: query, schema: {$ref: TurnOptions/properties/rate}}
      requestBody:
        required: true
        description: A file in any common format. As audio/pcm, raw 16-bit mono at `rate`.
        content: {audio/*: {}, application/octet-stream: {}, multipart/form-data: {schema: {$ref: Upload}}}
      responses:
        "200":
          description: The answer, streamed, or the apology if the turn failed.
          headers:
            X-Hearth-Turn: {schema: {type: string}}
            X-Hearth-Transcript: {schema: {type: string}, description: "Its start, percent-encoded."}
            X-Hearth-Error: {schema: {$ref: Code}}
          content: {audio/*: {}}
  /v1/voice:
    get:
      operationId: voice
      summary: The voice WebSocket
      description: Text frames are a VoiceUp or a VoiceDown, which MQTT carries too. Binary frames are audio.
      responses: {"101": {description: The socket is open.}}
  /v1/firmware:
    post:
      operationId: checkIn
      summary: Report what the device runs, and learn of an update
      requestBody: {required: true, content: {application/json: {schema: {$ref: Report}}}}
      responses: {"200": {description: Any update., content: {application/json: {schema: {$ref: Update}}}}}
  /v1/firmware/image:
    get:
      operationId: downloadImage
      summary: The image that is on offer to this device
      parameters: [{name: Range, in: header, schema: {type: string}, example: bytes=4096-}]
      responses:
        "200": {description: The image., content: {application/octet-stream: {}}}
        "206": {description: The part that was asked for., content: {application/octet-stream: {}}}
        "416": {description: The range lies beyond the image.}
  /pair/hub:
    get:
      operationId: pairHub
      summary: The hub's CA, ports and time
      security: []
      responses: {"200": {description: The hub., content: {application/json: {schema: {$ref: Hub}}}}}
  /pair/commit:
    post:
      operationId: pairCommit
      summary: Begin pairing by a compared code, over TLS
      security: []
      requestBody: {required: true, content: {application/json: {schema: {$ref: Commit}}}}
      responses: {"200": {description: The hub's nonce., content: {application/json: {schema: {$ref: Committed}}}}}
  /pair/reveal:
    post:
      operationId: pairReveal
      summary: Reveal the device's nonce, over TLS
      security: []
      requestBody: {required: true, content: {application/json: {schema: {$ref: Reveal}}}}
      responses: {"200": &pairing {description: How it stands., content: {application/json: {schema: {$ref: Pairing}}}}}
  /pair/poll:
    post:
      operationId: pairPoll
      summary: Ask whether the owner has accepted, over TLS
      security: []
      requestBody: {required: true, content: {application/json: {schema: {$ref: Ticket}}}}
      responses: {"200": *pairing}
  /pair/redeem:
    post:
      operationId: pairRedeem
      summary: Pair by an invitation, over TLS
      security: []
      requestBody: {required: true, content: {application/json: {schema: {$ref: Redeem}}}}
      responses: {"200": *pairing}
  /pair/token:
    post:
      operationId: pairToken
      summary: Fetch the present token after a rotation, over TLS
      security: []
      requestBody: {required: true, content: {application/json: {schema: {$ref: Key}}}}
      responses: {"200": {description: The token., content: {application/json: {schema: {$ref: Token}}}}}
components:
  securitySchemes:
    device: {type: http, scheme: bearer, description: From pairing or `hearth device add`.}
    metrics: {type: http, scheme: bearer, description: From `hearth metrics token`.}
  responses:
    Refused: {description: The cause and its stable code., content: {application/json: {schema: {$ref: Error}}}}
  # Shorthand for object schemas: `fields` lists the required properties, `optional` the others.
  schemas:
    Error:
      fields:
        error: {fields: {code: {$ref: Code}, message: &text {type: string}, type: *text, param: {type: "null"}}}
    Health: {fields: {status: {const: ok}}, optional: {degraded: {type: array, items: *text}}}
    Upload: {fields: {file: {type: string, format: binary}}}
    Token: {fields: {token: *text}}
    Committed: {fields: {ticket: *text, nonce: *text}}
    Models:
      fields:
        object: {const: list}
        data: {type: array, items: {fields: {id: *text, object: *text, created: &whole {type: integer}, owned_by: *text}}}
    Completion:
      fields:
        id: *text
        object: {const: chat.completion}
        created: *whole
        model: *text
        choices:
          type: array
          items: {fields: {index: *whole, message: {fields: {role: *text, content: *text}}, finish_reason: *text}}
        usage: {fields: {prompt_tokens: *whole, completion_tokens: *whole, total_tokens: *whole}}
        hearth:
          optional:
            route: {enum: [command, chat, tools, null]}
            timings: {type: object, additionalProperties: {type: number}, description: Milliseconds.}
            error: {fields: {code: {$ref: Code}, message: *text}}
    Heard:
      fields: {text: *text}
      optional:
        task: *text
        language: *text
        duration: {type: number}
        segments: {type: array, items: {$ref: Segment}}
    Segment:
      fields:
        id: *whole
        start: {type: number}
        end: {type: number}
        text: *text
        compression_ratio: {type: number}
        seek: *whole
        tokens: {type: array, items: *whole}
        temperature: {type: number}
        avg_logprob: {type: number}
        no_speech_prob: {type: number}
    Update:
      fields:
        time: *whole
        again: {type: [integer, "null"], description: Seconds until it should ask again.}
        update:
          oneOf:
            - {type: "null"}
            - fields:
                rollout: *text
                manifest: {type: string, contentMediaType: application/json, contentSchema: {$ref: Manifest}}
                signature: *text
    Hub:
      fields:
        protocol: *whole
        id: *text
        name: *text
        time: *whole
        pairing: {type: boolean}
        ca: {type: string, contentEncoding: base64}
        port: *whole
        tls_port: *whole
        wake_word: *text
      optional: {mqtt_port: *whole}
    Pairing:
      oneOf:
        - fields: {state: {const: waiting}, seconds: *whole}
        - fields: {state: {const: accepted}, id: *text, name: *text, token: *text, key: *text}
