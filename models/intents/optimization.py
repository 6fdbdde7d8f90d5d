"""Fits the intent network's weights with JAX. Every random choice is seeded."""

import logging
import random
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
import optax
from numpy.typing import NDArray

from gateway.llm.embedding_model import DIMENSIONS
from gateway.nlu.intent_classes import CLASSES
from gateway.nlu.intent_network import (
    BUCKET_COUNT,
    ENCODER_DILATIONS,
    FEATURES_PER_WORD,
    TAGGER_DILATIONS,
    Array,
    NetworkInput,
    run_network,
)
from gateway.nlu.slot_tags import TAGS
from models.intents.dataset import BATCH_SENTENCES, Batch, EncodedExample, group_examples, pack_batch

NGRAM_DIMENSIONS = 16
WORD_UNITS = 96
SENTENCE_UNITS = 256
EPOCHS = 10
LEARNING_RATE = 3e-3
WARMUP_FRACTION = 0.05
WEIGHT_DECAY = 0.05
# Input scales that suit the optimizer. They are folded into the saved weights.
EMBEDDING_GAIN = 10.0
STATE_GAIN = 2.0
NGRAM_GAIN = 8.0
DROPOUT = 0.15
# Single n-grams are dropped, and all of a sentence's, so that the token states work alone for new words.
NGRAM_DROPOUT = 0.25
SENTENCE_NGRAM_DROPOUT = 0.25
NOISE_POOL_SIZE = 2**20
LABEL_SMOOTHING = 0.02  # some labels are wrong
INTENT_WEIGHT = 0.3  # predicting the public intent is an auxiliary task that shapes the sentence vector
TAG_WEIGHT = 0.3  # per word, relative to a sentence's class

type Weights = dict[str, Array]

logger = logging.getLogger(__name__)


def fit_weights(examples: Sequence[EncodedExample], seed: int = 0) -> dict[str, NDArray[np.float16]]:
    """AdamW, with a warm-up and linear decay. Returns the weights that `run_network` reads."""
    shuffler, rng = random.Random(seed), np.random.default_rng(seed)
    epochs = [list(group_examples(shuffler.sample(examples, len(examples)))) for _ in range(EPOCHS)]
    step_count = sum(map(len, epochs))
    warmup_steps = int(step_count * WARMUP_FRACTION)
    schedule = optax.join_schedules(
        [
            optax.linear_schedule(0, LEARNING_RATE, warmup_steps),
            optax.linear_schedule(LEARNING_RATE, 0, step_count - warmup_steps),
        ],
        [warmup_steps],
    )
    optimizer = optax.adamw(schedule, eps=1e-6, weight_decay=WEIGHT_DECAY)

    def update_weights(weights: Weights, state: Array, batch: Batch, noise: Array) -> tuple[Array, ...]:
        loss, gradients = jax.value_and_grad(_compute_loss)(weights, batch, noise)
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state, loss

    update = jax.jit(update_weights, donate_argnums=(0, 1))
    weights = _initialize_weights(len(examples[0].intent_mask), rng)
    state = optimizer.init(weights)
    # Slices of one pool replace fresh random numbers, which would cost as much as the forward pass.
    noise_pool = rng.random(2 * NOISE_POOL_SIZE, np.float32)
    for number, groups in enumerate(epochs, start=1):
        losses = []
        for group in groups:
            noise = noise_pool[rng.integers(NOISE_POOL_SIZE) :][:NOISE_POOL_SIZE]
            weights, state, loss = update(weights, state, pack_batch(group), noise)
            losses.append(float(loss))
        logger.info("Epoch %d of %d: loss %.4f", number, EPOCHS, np.mean(losses))
    return {
        name: np.asarray(value, np.float16)
        for name, value in _apply_gains(weights).items()
        if not name.startswith("intents")
    }


def _initialize_weights(intent_count: int, rng: np.random.Generator) -> Weights:
    convolution_shape = (3 * WORD_UNITS, WORD_UNITS)
    shapes = {
        "input": (DIMENSIONS + FEATURES_PER_WORD * NGRAM_DIMENSIONS, WORD_UNITS),
        **{f"encoder{index}": convolution_shape for index in range(len(ENCODER_DILATIONS))},
        "attention": (WORD_UNITS, WORD_UNITS),
        "sentence": (DIMENSIONS + WORD_UNITS + NGRAM_DIMENSIONS, SENTENCE_UNITS),
        "condition": (SENTENCE_UNITS, WORD_UNITS),
        **{f"tagger{index}": convolution_shape for index in range(len(TAGGER_DILATIONS))},
        "classes": (SENTENCE_UNITS, len(CLASSES)),
        "intents": (SENTENCE_UNITS, intent_count),
        "tags": (WORD_UNITS, len(TAGS)),
    }
    weights = {"ngrams": jnp.zeros((BUCKET_COUNT, NGRAM_DIMENSIONS))}
    for name, shape in shapes.items():
        weights[name] = jnp.asarray(rng.standard_normal(shape, np.float32) * 0.5 / shape[0] ** 0.5)
        weights[f"{name}_bias"] = jnp.zeros(shape[1])
    return weights


def _apply_gains(weights: Weights) -> Weights:
    """Scale the rows of the two layers that read the encoding and the n-grams."""
    input_gains = np.repeat([STATE_GAIN, NGRAM_GAIN], [DIMENSIONS, FEATURES_PER_WORD * NGRAM_DIMENSIONS])
    sentence_gains = np.repeat([EMBEDDING_GAIN, 1, NGRAM_GAIN], [DIMENSIONS, WORD_UNITS, NGRAM_DIMENSIONS])
    return weights | {
        "input": weights["input"] * input_gains[:, None],
        "sentence": weights["sentence"] * sentence_gains[:, None],
    }


def _compute_loss(weights: Weights, batch: Batch, noise: Array) -> Array:
    offset = 0

    def sample_mask(shape: tuple[int, ...], drop_probability: float) -> Array:
        nonlocal offset
        size = int(np.prod(shape))
        offset = (offset + 100_003) % (NOISE_POOL_SIZE - size)
        return noise[offset : offset + size].reshape(shape) >= drop_probability

    def apply_dropout(rows: Array) -> Array:
        return rows * sample_mask(rows.shape, DROPOUT) / (1 - DROPOUT)

    embeddings, states, buckets, membership = batch.inputs
    # A dropped n-gram reads bucket 0, which is kept at zero, like the bucket of an unseen n-gram.
    keeps_ngrams = sample_mask((BATCH_SENTENCES, 1), SENTENCE_NGRAM_DROPOUT)[membership.argmax(axis=0)]
    buckets = buckets * sample_mask(buckets.shape, NGRAM_DROPOUT) * keeps_ngrams
    weights = weights | {"ngrams": weights["ngrams"].at[0].set(0)}
    inputs = NetworkInput(
        apply_dropout(embeddings), apply_dropout(states.astype(jnp.float32)), buckets, membership
    )
    output = run_network(_apply_gains(weights), inputs, apply_dropout)
    intent_logits = output.sentence_vectors @ weights["intents"] + weights["intents_bias"]
    return (
        _sum_marginal_loss(output.class_logits, batch.class_masks)
        + _sum_marginal_loss(intent_logits, batch.intent_masks) * INTENT_WEIGHT
        + _sum_marginal_loss(output.tag_logits, batch.tag_masks) * TAG_WEIGHT
    ) / BATCH_SENTENCES


def _sum_marginal_loss(logits: Array, masks: Array) -> Array:
    """The negative log-likelihood of each row's set of correct labels."""
    log_probabilities = jax.nn.log_softmax(logits)
    log_likelihoods = jax.nn.logsumexp(log_probabilities, axis=1, where=masks)
    # Smoothing skips the correct labels, or it would spread the probability evenly among them.
    return -(log_likelihoods + LABEL_SMOOTHING * (log_probabilities * ~masks).mean(axis=1)).sum()
